package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAgentKilledJustAfterASubmitLeavesNothingBehind(t *testing.T) {
	n := newNode(t)
	n.setKillMode("control-group")
	for i, pause := range []string{"0", "0.01", "0.03", "0.1", "0.5"} {
		name := fmt.Sprint("web-", i)
		n.sh(`holdfast job run -detach "$1"; sleep "$2"; kill -s KILL "$3"; systemctl stop holdfast`,
			n.jobFile(job{ID: name}.hcl()), pause, fmt.Sprint(n.mainPID(agentUnit)))
		n.expectEmptyUnless(false)
		n.startAgent()
		task := n.awaitTask(name)
		expectEqual(n, "the attempts used", task.AttemptsUsed, 0)
		expectEqual(n, "the processes in scopes", n.taskProcesses(), []string{fmt.Sprint(task.PID)})
		n.holdfast("job", "stop", name)
	}

	n.launch(job{ID: "kept"})
	n.setKillMode("process")
	n.stopAgent()
	n.expectStory("kept", "start")
	n.setKillMode("control-group")
	n.startAgent()
	n.stopAgent()
	n.setKillMode("process")
	n.startAgent()
	n.expectBackForFree("kept")
}

func TestForkingTasksKeepTheirChildrenInTheirScopes(t *testing.T) {
	const count = 20
	n := newNode(t)
	n.submit(job{ID: "forker", Count: count, Command: shell(
		`setsid --fork sh -c 'echo "$NOMAD_SHORT_ALLOC_ID $(grep ^0:: /proc/self/cgroup)" >>/run/children; exec sleep infinity'; exec sleep infinity`)})
	n.eventually("the first child", func() bool { return n.exists("/run/children") })
	n.crashAgent()
	n.awaitRunning("forker", count)
	eventuallyEqual(n, "the children", func() string { return n.sh("wc -l </run/children") }, fmt.Sprint(count))
	for line := range strings.Lines(n.read("/run/children")) {
		alloc, cgroup, _ := strings.Cut(line, " ")
		n.expectContains("a child's cgroup", cgroup, "/holdfast-forker-"+alloc+"-main-")
	}
	eventuallyEqual(n, "the processes in scopes", func() int { return len(n.taskProcesses()) }, 2*count)
	n.holdfast("job", "stop", "forker")
	n.expectNothingLeft()
}
