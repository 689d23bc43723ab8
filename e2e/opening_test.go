package e2e

import (
	"strconv"
	"strings"
	"testing"

	"holdfast/e2e/testbed"
)

func TestOpeningStory(t *testing.T) {
	const sleeper = "hello-world"
	n := newBareNode(t, testbed.Options{})
	n.must("apt-get", "install", "--yes", guestPackage)
	expectEqual(n, "the unit's enablement", n.systemctl("is-enabled", agentUnit), "enabled")
	expectEqual(n, "the settings in the config", n.try("grep", "-rhE", "^[[:space:]]*[^#[:space:]]", "/etc/holdfast").Stdout, "")

	must(t, n.CopyIn(t.Context(), "testdata/sleeper.nomad.hcl", "/root/sleeper.nomad.hcl"))
	n.holdfast("job", "run", "/root/sleeper.nomad.hcl")
	first := n.ps().Tasks[0]
	expectEqual(n, "the state once job run has returned", first.State, "running")
	expectEqual(n, "the command", strings.Fields(n.must("ps", "-o", "user=,comm=", strconv.Itoa(first.PID))), []string{"nobody", "sleep"})
	n.expectContains("the cgroup", n.read(procFile(first.PID, "cgroup")), "/holdfast.slice/"+first.Scope)

	n.systemctl("restart", agentUnit)
	expectEqual(n, "the PID after a restart", n.ps().Tasks[0].PID, first.PID)
	n.expectContains("the status", n.holdfast("alloc", "status", first.AllocID), "Reattached")

	n.stopAgent()
	expectEqual(n, "the task lives after a stop", n.alive(first.PID), true)
	n.startAgent()
	expectEqual(n, "the PID after a stop and a start", n.awaitTask(sleeper).PID, first.PID)

	for _, mode := range []string{"mixed", "control-group"} {
		before := n.awaitTask(sleeper)
		n.setKillMode(mode)
		n.stopAgent()
		expectEqual(n, "the processes after a stop under "+mode, n.taskProcesses(), []string{})
		n.expectNothingLeft()
		n.startAgent()
		after := n.awaitTask(sleeper)
		if after.PID == before.PID || !n.alive(after.PID) || after.AttemptsUsed != 0 {
			t.Errorf("under %s, want a new run at no cost: got %+v", mode, after)
		}
	}
}

func TestJobRunsAndStops(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	n.systemctl("restart", agentUnit)
	n.expectUndisturbed(web)
	n.holdfast("job", "stop", "web")
	n.expectStory("web", "start SIGINT exit")
	n.awaitOutcome("web", "stopped")
	n.expectNothingLeft()
}
