package e2e

import (
	"strings"
	"testing"
)

func TestAgentRidesOutSystemdAndTheBus(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	agent, keeper := n.mainPID(agentUnit), n.mainPID(keeperUnit)
	for _, command := range []string{"daemon-reload", "daemon-reexec", "restart dbus.service"} {
		n.step(command, func(n *node) {
			name := strings.Fields(command)[0]
			before := n.launch(job{ID: name + "-before", Type: "batch"})
			n.systemctl(strings.Fields(command)...)
			n.finish(before.Job, 0)
			n.awaitOutcome(before.Job, "succeeded")

			after := n.launch(job{ID: name + "-after"})
			n.expectUndisturbed(web, after)
			n.holdfast("job", "stop", after.Job)
			n.expectStory(after.Job, "start SIGINT exit")
			expectEqual(n, "the agent and the keeper", []int{n.mainPID(agentUnit), n.mainPID(keeperUnit)}, []int{agent, keeper})
		})
	}
	n.step("KillMode is still read", func(n *node) {
		n.setKillMode("control-group")
		n.stopAgent()
		n.expectStory("web", "start SIGINT exit")
		n.expectNothingLeft()
	})
}

func TestStatusLineAndJournalFields(t *testing.T) {
	n := newNode(t)
	expectEqual(n, "the unit's type", n.property(agentUnit, "Type"), "notify")
	awaitStatus := func(want string) {
		t.Helper()
		eventuallyEqual(n, "the status line", func() string { return n.property(agentUnit, "StatusText") }, want)
	}
	awaitStatus("0 tasks running")
	web := n.launch(job{ID: "web"})
	awaitStatus("1 task running")
	n.launch(job{ID: "slow", Command: witness("slow", "stubborn"), InTask: `kill_timeout = "5m"`})
	awaitStatus("2 tasks running")
	n.systemctl("restart", agentUnit)
	awaitStatus("2 tasks running")
	n.holdfast("job", "stop", "-detach", "slow")
	awaitStatus("1 task running, 1 stopping")
	n.finish("slow", 0)
	awaitStatus("1 task running")

	selected := n.journal("HOLDFAST_JOB=web", "HOLDFAST_ALLOC="+web.AllocID, "HOLDFAST_TASK="+mainTask)
	n.expectContains("the task's journal", selected, "Started", web.Scope, "Reattached")
	if strings.Contains(selected, "slow") {
		t.Errorf("the task's journal has another's lines:\n%s", selected)
	}
}

func TestWatchdogIsFed(t *testing.T) {
	n := newNode(t)
	n.overrideAgentUnit("WatchdogSec", "6")
	n.systemctl("restart", agentUnit)
	agent, feeds := n.mainPID(agentUnit), map[string]bool{}
	n.eventually("feeds over more than one period", func() bool {
		feeds[n.property(agentUnit, "WatchdogTimestampMonotonic")] = true
		return len(feeds) > 4
	})
	expectEqual(n, "the agent", n.mainPID(agentUnit), agent)
}

func TestAPIClientsQueueDuringARestart(t *testing.T) {
	n := newNode(t)
	n.launch(job{ID: "web"})
	n.step("a steady caller sees no failure", func(n *node) {
		wait := n.inBackground("call-until", apiSocket, "/v1/jobs", "/run/enough")
		for range 10 {
			n.systemctl("restart", agentUnit)
		}
		n.write("/run/enough", "")
		wait()
	})
	n.step("a call waits for a slow start", func(n *node) {
		n.overrideAgentUnit("ExecStartPre", `/bin/sh -c 'until [ -e /run/proceed ]; do sleep 0.1; done'`)
		n.systemctl("restart", "--no-block", agentUnit)
		eventuallyEqual(n, "the gap", func() string { return n.property(agentUnit, "SubState") }, "start-pre")
		wait := n.inBackground("curl", "--fail", "--output", "/run/answer", "--unix-socket", apiSocket, "http://holdfast/v1/jobs")
		eventuallyEqual(n, "the socket's queue", func() string { return n.sh(`ss -Hxl src "$1" | awk '{ print $3 }'`, apiSocket) }, "1")
		n.write("/run/proceed", "")
		wait()
		n.expectContains("the answer", n.read("/run/answer"), `"web"`)
	})
}
