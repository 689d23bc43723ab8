package e2e

import (
	"strconv"
	"strings"
	"testing"
)

// spawnAgent starts an agent outside any unit, and waits until it answers. Its exit code goes to /run/agent.code.
func (n *node) spawnAgent(address string, flags ...string) (pid int) {
	n.t.Helper()
	n.sh(`rm -f /run/agent.*
(set +e; holdfast agent "$@" & echo $! >/run/agent.pid; wait $!; echo $? >/run/agent.code) >/run/agent.log 2>&1 &`, flags...)
	n.eventually("the agent", func() bool { return n.try("holdfast", "status", "-address", address).Code == 0 })
	return decode[int](n, n.read("/run/agent.pid"))
}

func (n *node) endSpawnedAgent(pid int, signal string) {
	n.t.Helper()
	n.kill(signal, pid)
	n.eventually("the agent's end", func() bool { return n.read("/run/agent.code") != "" })
	expectEqual(n, "the exit code after\n"+n.read("/run/agent.log"), n.read("/run/agent.code"), "0")
}

func TestDevAgentStopsItsTasksAndLeavesNothing(t *testing.T) {
	const address = "unix:///run/holdfast_dev/api.sock"
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	agent := n.spawnAgent(address, "-dev")
	n.expectContains("the greeting", n.read("/run/agent.log"), "HOLDFAST_ADDR="+address)
	n.must("env", "HOLDFAST_ADDR="+address, "holdfast", "run", "-detach", n.jobFile(job{ID: "trial"}.hcl()))
	n.awaitStory("trial", "start")
	expectEqual(n, "the packaged agent's jobs", n.jobIDs(), []string{"web"})

	n.endSpawnedAgent(agent, "INT")
	n.expectStory("trial", "start SIGINT exit")
	eventuallyEqual(n, "what dev mode leaves", func() string {
		return n.sh(`systemctl list-units --all --plain --no-legend 'holdfast_dev*' | grep -v ' inactive ' || true
find /run /tmp /var/lib /sys/fs/cgroup -maxdepth 2 -name 'holdfast[-_]dev*'`)
	}, "")
	n.expectUndisturbed(web)
}

func TestAgentOutsideAUnitKeepsItsTasks(t *testing.T) {
	n := newNode(t)
	n.setKillMode("control-group") // which is not this agent's unit
	n.stopAgent()
	agent := n.spawnAgent("unix://" + apiSocket)
	web := n.launch(job{ID: "web"})
	n.endSpawnedAgent(agent, "INT")
	n.expectContains("its last words", n.read("/run/agent.log"), "leaving 1 task running")
	n.startAgent()
	n.expectUndisturbed(web)
}

func TestAgentUnderAUsersSystemd(t *testing.T) {
	n := newNode(t)
	n.sh("useradd --create-home --uid 1500 alice; loginctl enable-linger alice; systemctl start user@1500.service")
	asAlice := func(argv ...string) []string {
		return append([]string{"setpriv", "--reuid=alice", "--regid=alice", "--init-groups", "env", "HOME=/home/alice", "XDG_RUNTIME_DIR=/run/user/1500"}, argv...)
	}
	alice := func(argv ...string) string { return n.must(asAlice(argv...)...) }
	n.write("/etc/systemd/user/holdfast.service", "[Service]\nType=notify\nExecStart=/usr/bin/holdfast agent\nKillMode=control-group\n")
	alice("systemctl", "--user", "daemon-reload")
	alice("systemctl", "--user", "start", agentUnit)

	alice("holdfast", "run", "-detach", n.jobFile(job{ID: "hers"}.hcl()))
	n.awaitStory("hers", "start")
	pid := n.lastNote("hers", "start").PID
	n.expectContains("the cgroup", n.read(procFile(pid, "cgroup")), "/user@1500.service/holdfast.slice/holdfast-hers-")
	expectEqual(n, "the machine's jobs", n.jobIDs(), []string{})
	n.expectContains("the message for exec", n.mustFail(2, asAlice("holdfast", "run", n.jobFile(job{ID: "isolated", Driver: "exec"}.hcl()))...), "runs as root")

	alice("systemctl", "--user", "restart", agentUnit)
	n.expectContains("ps", alice("holdfast", "ps"), " "+strconv.Itoa(pid)+" ", "running")
	n.expectStory("hers", "start")

	alice("systemctl", "--user", "stop", agentUnit)
	n.expectStory("hers", "start SIGINT exit")
	expectEqual(n, "the unit's result", strings.TrimPrefix(alice("systemctl", "--user", "show", "--property=Result", agentUnit), "Result="), "success")
	alice("systemctl", "--user", "start", agentUnit)
	n.awaitStory("hers", "start SIGINT exit start")
}
