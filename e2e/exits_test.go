package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

// result is how a task's only run ended.
type result struct {
	Outcome      string
	Code, Signal int
}

// awaitResult returns the result of a launched task that is not retried, and the time of its exit.
func (n *node) awaitResult(task wire.Task) (result, time.Time) {
	n.t.Helper()
	alloc := n.awaitEnded(task.AllocID)
	state := alloc.TaskStates[task.Task]
	index := slices.IndexFunc(state.Events, func(event *api.TaskEvent) bool { return event.Type == api.TaskTerminated })
	if index < 0 {
		n.t.Fatalf("%s has no exit among its events:\n%s", task.Job, history(state))
	}
	exit := state.Events[index]
	expectEqual(n, "the finish time of "+task.Job, state.FinishedAt.UnixNano(), exit.Time)
	return result{alloc.Holdfast.Outcome, exit.ExitCode, exit.Signal}, state.FinishedAt
}

func onceOnly(name string) job { return job{ID: name, Type: "batch", InGroup: noRetry} }

func TestExitsWithTheAgentDown(t *testing.T) {
	n := newNode(t)
	for _, comeback := range []struct {
		name string
		do   func(n *node)
	}{
		{"start", (*node).startAgent},
		{"reboot", (*node).reboot},
	} {
		n.step(comeback.name, func(n *node) {
			exits := []struct {
				task          wire.Task
				want          result
				before, after time.Time
			}{
				{task: n.launch(onceOnly(comeback.name + "-zero")), want: result{"succeeded", 0, 0}},
				{task: n.launch(onceOnly(comeback.name + "-seven")), want: result{"failed", 7, 0}},
				{task: n.launch(onceOnly(comeback.name + "-killed")), want: result{"failed", 137, 9}},
			}
			n.stopAgent()
			for i := range exits {
				exit := &exits[i]
				exit.before = time.Now()
				if exit.want.Signal != 0 {
					n.kill("KILL", exit.task.PID)
				} else {
					n.finish(exit.task.Job, exit.want.Code)
				}
				n.eventually("the task to be reaped", func() bool { return !n.exists(procFile(exit.task.PID, "")) })
				exit.after = time.Now()
			}
			comeback.do(n)

			for _, exit := range exits {
				got, at := n.awaitResult(exit.task)
				expectEqual(n, "the result of "+exit.task.Job, got, exit.want)
				n.expectWithin("the exit of "+exit.task.Job, at, exit.before, exit.after)
				expectEqual(n, "the PID of the last start", n.lastNote(exit.task.Job, "start").PID, exit.task.PID)
			}
			n.expectNothingLeft()
		})
	}
}

func TestManyInstantExitsAcrossAgentRestarts(t *testing.T) {
	const count = 200
	n := newNode(t)
	n.submit(job{
		ID: "burst", Type: "batch", Count: count, InGroup: noRetry, InTask: "resources {\ncpu = 1\nmemory = 10\n}",
		Command: shell(`echo "$NOMAD_ALLOC_INDEX $(grep ^0:: /proc/self/cgroup)" >>` + notesDir + "/burst"),
	})
	ran := func() int { return decode[int](n, n.sh(`cat "$1/burst" | wc -l`, notesDir)) }
	n.eventually("the first tasks", func() bool { return ran() > 0 })
	n.systemctl("restart", agentUnit)
	n.signalAndAwaitSuccessor(agentUnit, "KILL")

	n.awaitOutcome("burst", "succeeded")
	expectEqual(n, "the runs", ran(), count)
	expectEqual(n, "the indexes that ran, each in a scope", n.sh(`grep 'holdfast-burst-.*\.scope$' "$1/burst" | cut -d' ' -f1 | sort -n`, notesDir), n.must("seq", "0", "199"))
	outcomes := map[string]int{}
	for _, alloc := range n.allocs("burst") {
		outcomes[alloc.Holdfast.Outcome]++
	}
	expectEqual(n, "the outcomes", outcomes, map[string]int{"succeeded": count})
	n.expectNothingLeft()
}
