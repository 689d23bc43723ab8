package e2e

import "testing"

// statefulJob is pinned to one node, holds a fixed port, takes 3 s to stop, and must never be started twice.
var statefulJob = job{
	ID: "db", InJob: `datacenters = ["dc1"]`, Command: listening("7001", witness("db", "linger=3")),
	InGroup: noRetry + block("constraint", `attribute = "${node.unique.name}"`, `value = "backend"`),
}

func TestStatefulJobIsNeverStartedTwice(t *testing.T) {
	n := newNode(t)
	n.configure(`name = "backend"`)
	db := n.launch(statefulJob)

	n.step("through restarts and outages", func(n *node) {
		for range 3 {
			n.restartAgent()
			n.crashAgent()
			n.stopAgent()
			n.startAgent()
			n.expectUndisturbed(db)
		}
	})
	n.step("the new copy waits for the old", func(n *node) {
		file := n.jobFile(statefulJob.hcl())
		n.sh(`holdfast job stop -purge -detach db; holdfast job run "$1"`, file)
		n.awaitStory("db", "start SIGINT exit start")
		db = n.awaitTask("db")
		expectEqual(n, "the processes in scopes", len(n.taskProcesses()), 1)
	})
	n.step("killed from outside, it stays down and says why", func(n *node) {
		n.kill("KILL", db.PID)
		n.awaitOutcome("db", "failed")
		n.crashAgent()
		n.reboot()
		n.settle()
		n.expectStory("db", "start SIGINT exit start")
		n.expectContains("the allocation's status", n.holdfast("alloc", "status", db.AllocID), "killed by SIGKILL", "allows no attempts")
		n.expectContains("the job's status", n.holdfast("job", "status", "db"), "failed", "killed by SIGKILL")
		n.expectNothingLeft()
	})
}
