package e2e

import "testing"

func TestJobsComeBackAfterARebootAndACut(t *testing.T) {
	n := newNode(t)
	n.launch(job{ID: "web"})
	n.launch(job{ID: "work", Type: "batch"})
	n.submit(job{ID: "done", Type: "batch", Command: witness("done", "exit=0")})
	n.awaitOutcome("done", "succeeded")
	n.launch(job{ID: "retired"})
	n.holdfast("job", "stop", "retired")

	n.reboot()
	n.expectBackForFree("web")
	n.expectBackForFree("work")

	must(t, n.Cut())
	n.boot()
	for _, name := range []string{"web", "work"} {
		n.awaitStory(name, "start SIGINT exit start start")
		task := n.awaitTask(name)
		expectEqual(n, "the last outcome of "+name, task.Outcome, "unknown")
		expectEqual(n, "the attempts used by "+name, task.AttemptsUsed, 1)
		n.expectContains("the events of "+name, history(n.alloc(task.AllocID).TaskStates[mainTask]), "the machine restarted", "restarting in 0s")
	}
	n.expectStory("done", "start exit")
	n.expectStory("retired", "start SIGINT exit")
	expectEqual(n, "the processes in scopes", len(n.taskProcesses()), 2)
}

// The grace is past the stop timeout of the shutdown unit, which must extend that.
func TestShutdownGivesATaskItsWholeGraceWithTheAgentStopped(t *testing.T) {
	n := newNodeOutOfTurn(t)
	n.launch(job{ID: "slow", Command: witness("slow", "linger=35"), InTask: `kill_timeout = "2m"`})
	n.stopAgent()
	n.reboot()
	n.expectBackForFree("slow")
	expectEqual(n, "failed units", unitFailed.FindString(n.journal("--boot=-1")), "")
}
