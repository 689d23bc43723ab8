package e2e

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestUnchangedJobChangesNothingAndAChangedOneIsReplaced(t *testing.T) {
	n := newNode(t)
	file := job{ID: "web", Command: witness("web", "linger=0.5"), InTask: `env { RELEASE = "1" }`}
	first := n.launch(file)
	before := get[api.Job](n, "/v1/job/web")

	n.systemctl("restart", agentUnit)
	file.InJob = "# Neither comments nor spelled-out defaults are changes.\ndatacenters = [\"*\"]"
	n.holdfast("job", "run", n.jobFile(file.hcl()))
	after := get[api.Job](n, "/v1/job/web")
	expectEqual(n, "the version and index", []uint64{*after.Version, *after.JobModifyIndex}, []uint64{*before.Version, *before.JobModifyIndex})
	n.expectUndisturbed(first)

	file.InTask = `env { RELEASE = "2" }`
	n.submit(file)
	n.awaitStory("web", "start SIGINT exit start")
	second := n.awaitTask("web")
	expectEqual(n, "the new task's release", n.environment(second.PID)["RELEASE"], "2")
	expectEqual(n, "the version", *get[api.Job](n, "/v1/job/web").Version, *before.Version+1)
	expectEqual(n, "the old allocation's outcome", n.awaitEnded(first.AllocID).Holdfast.Outcome, "stopped")
}

func TestFinishedBatchJobIsNotRunAgain(t *testing.T) {
	n := newNode(t)
	once := job{ID: "once", Type: "batch", Command: witness("once", "exit=0")}
	n.submit(once)
	n.awaitOutcome("once", "succeeded")
	n.systemctl("restart", agentUnit)
	n.holdfast("job", "run", n.jobFile(once.hcl()))
	n.launch(job{ID: "later"}) // by now a second run would have begun
	n.expectStory("once", "start exit")
	expectEqual(n, "the allocations", len(n.allocs("once")), 1)
}

func TestPurgeAndResubmitNeverOverlap(t *testing.T) {
	n := newNode(t)
	file := job{ID: "only", Command: witness("only", "stubborn"), InTask: `kill_timeout = "1s"`}
	n.launch(file)
	story := "start"
	for _, between := range []string{"true", "systemctl restart holdfast", "systemctl kill --kill-who=main --signal=KILL holdfast"} {
		n.sh(strings.Join([]string{"holdfast job stop -purge -detach only", between, `holdfast job run -detach "$1"`}, "\n"), n.jobFile(file.hcl()))
		story += " SIGINT start"
		n.awaitStory("only", story)
		expectEqual(n, "the processes in scopes", len(n.taskProcesses()), 1)
	}
}
