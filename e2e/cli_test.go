package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"holdfast/internal/wire"
)

func TestCommandLine(t *testing.T) {
	n := newNode(t)
	file := n.jobFile(job{ID: "website", InGroup: "update {\nmax_parallel = 0\n}"}.hcl())
	n.holdfast("job", "validate", file)
	n.holdfast("validate", file)
	expectEqual(n, "the jobs after validate", n.jobIDs(), []string{})

	progress := n.holdfast("run", file)
	web := n.ps().Tasks[0]
	expectEqual(n, "the state once run has returned", web.State, "running")
	n.expectContains("the progress", progress, web.AllocID[:8], "Started")
	n.awaitOutput(web, "start")
	short, nodeID := web.AllocID[:8], get[wire.NodeDetail](n, wire.NodePath).NodeID

	n.step("reading", func(n *node) {
		version := n.must("dpkg-query", "--show", "--showformat=${Version}", "holdfast")
		for command, says := range map[string][]string{
			"version":                   {version},
			"status":                    {"website", "running"},
			"job status":                {"website", "running"},
			"job status webs":           {"website", short},
			"status webs":               {"website", short},
			"alloc status":              {short},
			"alloc status " + short[:4]: {"website", web.Scope, strconv.Itoa(web.PID)},
			"status " + short:           {"website", web.Scope},
			"node status":               {nodeID[:8], "ready"},
			"node status -self":         {nodeID[:8], short},
			"node status " + nodeID[:4]: {nodeID[:8], short},
			"ps":                        {"Scope", "PID", "State", "Uptime", "Restarts", "Memory", web.Scope, strconv.Itoa(web.PID), "running"},
		} {
			n.expectContains(command, n.holdfast(strings.Fields(command)...), says...)
			if output := n.holdfast(append(strings.Fields(command), "-json")...); !json.Valid([]byte(output)) {
				n.t.Errorf("%s -json printed no JSON:\n%s", command, output)
			}
		}
		n.expectContains("the message", n.mustFail(1, "holdfast", "job", "status", "nonesuch"), "nonesuch")
	})
	n.step("signal, logs and restart", func(n *node) {
		n.holdfast("alloc", "signal", "-s", "SIGUSR1", short)
		n.awaitOutput(web, "start SIGUSR1")
		expectEqual(n, "alloc logs", n.holdfast("alloc", "logs", short, mainTask), "start\nSIGUSR1")
		expectEqual(n, "logs", n.holdfast("logs", "-n", "1", "-job", "website"), "SIGUSR1")
		expectEqual(n, "stderr", n.holdfast("logs", "-stderr", short), "")

		n.holdfast("alloc", "restart", short)
		n.awaitStory("website", "start SIGUSR1 SIGINT exit start")
		again := n.awaitTask("website")
		expectEqual(n, "the restarts and attempts", []int{again.Restarts, again.AttemptsUsed}, []int{1, 0})
	})
	n.step("following logs through an agent restart to the stop", func(n *node) {
		wait := n.inBackground("sh", "-c", "holdfast logs -f "+short+" >/run/followed")
		n.eventually("the follower", func() bool { return strings.HasSuffix(n.read("/run/followed"), "exit\nstart") })
		n.systemctl("restart", agentUnit)
		n.holdfast("stop", "-yes", "webs")
		n.expectStory("website", "start SIGUSR1 SIGINT exit start SIGINT exit")
		wait()
		expectEqual(n, "the followed output", strings.Join(strings.Fields(n.read("/run/followed")), " "), n.story("website"))
	})
	n.step("an ambiguous prefix", func(n *node) {
		n.submit(job{ID: "webmail"})
		n.expectContains("the message", n.mustFail(1, "holdfast", "job", "status", "web"), "website", "webmail")
	})
}

func TestCommandsWithTheAgentDown(t *testing.T) {
	n := newNode(t)
	web, other := n.launch(job{ID: "web"}), n.launch(job{ID: "other"})
	file := n.jobFile(job{ID: "late"}.hcl())

	n.step("ps answers for a frozen agent", func(n *node) {
		n.pauseAgent()
		n.expectContains("ps", n.holdfast("ps"), web.Scope, strconv.Itoa(web.PID))
	})
	n.stopAgent()
	n.expectUndisturbed(web, other)
	n.holdfast("job", "validate", file)
	for _, command := range []string{"status", "run " + file, "node status", "alloc status", "logs " + web.AllocID, "alloc signal " + web.AllocID, "alloc restart " + web.AllocID} {
		n.expectContains(command, n.mustFail(1, append([]string{"holdfast"}, strings.Fields(command)...)...), "the agent is down", "systemctl start holdfast")
	}

	advice := "systemctl stop " + web.Scope
	n.expectContains("job stop", n.mustFail(1, "holdfast", "job", "stop", "web"), advice+"\n")
	n.sh(advice)
	n.expectStory("web", "start SIGINT exit")
	expectEqual(n, "the agent's PID", n.mainPID(agentUnit), 0)
	n.awaitRunning("web", 0) // ps shows the truth, not the record
	n.expectUndisturbed(other)
}

func TestOnlyRootAndTheGroupReachTheAgent(t *testing.T) {
	n := newNode(t)
	n.sh("useradd --groups holdfast member; useradd outsider")
	as := func(user string, args ...string) []string {
		return append([]string{"runuser", "-u", user, "--", "holdfast"}, args...)
	}
	n.must(as("member", "job", "run", "-detach", n.jobFile(job{ID: "web"}.hcl()))...)
	n.awaitStory("web", "start")
	web := n.awaitTask("web")

	for range 2 { // the second agent has its socket from systemd
		expectEqual(n, "the socket", n.must("stat", "--format=%U:%G %a", apiSocket), "root:holdfast 660")
		n.expectContains("a member's ps", n.must(as("member", "ps")...), web.Scope)
		for _, command := range [][]string{{"status"}, {"job", "stop", "web"}} {
			n.expectContains("an outsider's message", n.mustFail(1, as("outsider", command...)...), "permission denied", "group holdfast")
		}
		n.systemctl("restart", agentUnit)
	}
	for _, file := range []string{storeFile, dataDir + "/records/" + web.AllocID + ".alloc", stdoutFile(web.AllocID)} {
		n.expectContains("an outsider's read", n.mustFail(1, "runuser", "-u", "outsider", "--", "cat", file), "Permission denied")
	}
	expectEqual(n, "the TCP and UDP listeners", n.must("ss", "-Hltu"), "")

	n.stopAgent()
	n.expectContains("a member's ps with the agent down", n.must(as("member", "ps")...), web.Scope)
	n.expectStory("web", "start")
}
