package e2e

import (
	"fmt"
	"testing"
	"time"

	"holdfast/internal/wire"
)

var noRestart = block("restart", "attempts = 0", `mode = "fail"`)

func TestRestartBudgetIsStoredAndShown(t *testing.T) {
	const interval = 6 * time.Second
	n := newNode(t)
	submitted := time.Now()
	n.submit(job{ID: "persistent", Command: witness("persistent", "exit=3"),
		InGroup: block("restart", "attempts = 1", fmt.Sprintf("interval = %q", interval), `delay = "100ms"`, `mode = "delay"`)})

	n.step("attempts, the next try and interruptions", func(n *node) {
		alloc := n.launch(job{ID: "web", InGroup: block("restart", "attempts = 2", `interval = "24h"`, `delay = "1h"`, `mode = "fail"`)}).AllocID
		n.holdfast("alloc", "restart", alloc)
		n.awaitStory("web", "start SIGINT exit start")
		n.finish("web", 1)
		n.awaitSaying("restarting in", "alloc", "status", alloc)
		nextTry, failed := n.tasks("web")[0].NextTry, n.lastNote("web", "exit").At
		n.expectWithin("the next try", nextTry, failed.Add(time.Hour), failed.Add(time.Hour+time.Hour/4+slack))

		n.restartAgent()
		n.crashAgent()
		expectEqual(n, "the next try is the same", n.tasks("web")[0].NextTry.Equal(nextTry), true)
		status := n.holdfast("alloc", "status", alloc)
		n.expectShown(status, map[string]string{"State": "restarting", "Attempts": "1 of 2 used", "Interruptions": "1"})
		n.expectContains("the next try", shown(status, "Next Try"), nextTry.UTC().Format("15:04:05"))
		n.expectContains("the job's status", n.holdfast("job", "status", "web"), "1 of 2 used", nextTry.UTC().Format("15:04:05"))
		n.expectStory("web", "start SIGINT exit start exit")
	})
	n.step("mode delay waits for the next interval", func(n *node) {
		n.expectNotBefore("the third start", n.awaitNote("persistent", "start", 3).At, submitted.Add(interval))
		expectEqual(n, "the allocations", len(n.allocs("persistent")), 1)
	})
}

func TestRescheduleDelaysFollowTheirFunction(t *testing.T) {
	n := newNodeOutOfTurn(t)
	policies := []struct {
		name, terms, budget string
		// waited are the delays that are seen to pass, in seconds, and next the one that is then shown.
		waited []time.Duration
		next   time.Duration
	}{
		{"constant", "unlimited = false\nattempts = 2\ninterval = \"1h\"", "2 of 2 used", []time.Duration{5, 5}, 0},
		{"exponential", "unlimited = true\nmax_delay = \"1h\"", "2 used, no limit", []time.Duration{5, 10}, 20},
		{"fibonacci", "unlimited = true\nmax_delay = \"1h\"", "3 used, no limit", []time.Duration{5, 5, 10}, 15},
	}
	for _, policy := range policies {
		n.submit(job{ID: policy.name, Command: witness(policy.name, "exit=3"),
			InGroup: noRestart + block("reschedule", `delay = "5s"`, fmt.Sprintf("delay_function = %q", policy.name), policy.terms)})
	}
	for _, policy := range policies {
		n.awaitNote(policy.name, "exit", 2)
	}
	n.crashAgent()

	for _, policy := range policies {
		n.step(policy.name, func(n *node) {
			runs := len(policy.waited) + 1
			failed := n.awaitNote(policy.name, "exit", runs).At
			starts, exits := n.notesOf(policy.name, "start"), n.notesOf(policy.name, "exit")
			for i, delay := range policy.waited {
				n.expectNotBefore(fmt.Sprint("reschedule ", i+1), starts[i+1].At, exits[i].At.Add(delay*time.Second))
			}
			var last wire.Allocation
			for _, alloc := range n.allocs(policy.name) {
				if alloc.Holdfast.Current {
					last = n.awaitEnded(alloc.ID)
				}
			}
			status := n.holdfast("alloc", "status", last.ID)
			n.expectShown(status, map[string]string{"Reschedules": policy.budget})
			if policy.next == 0 {
				n.awaitOutcome(policy.name, "failed")
				n.expectStory(policy.name, told(runs, "start exit"))
				return
			}
			due := failed.Add(policy.next * time.Second)
			n.expectWithin("the next reschedule", last.Holdfast.RescheduleAt, due, due.Add(slack))
			n.expectContains("the next reschedule", shown(status, "Reschedule At"), last.Holdfast.RescheduleAt.UTC().Format("15:04:05"))
		})
	}
}

func TestAtMostOnceBatchWorkFailsWhenInterrupted(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct {
		name, reason string
		interrupt    func(n *node)
	}{
		{"drain", "node drain", func(n *node) {
			n.holdfast("node", "drain", "-self", "-enable", "-force")
			n.crashAgent()
			n.holdfast("node", "eligibility", "-self", "-enable")
		}},
		{"shutdown", "the host is shutting down", (*node).reboot},
	} {
		name := c.name
		n.step(name, func(n *node) {
			once := n.launch(onceOnly(name))
			n.launch(job{ID: name + "-owed", Type: "batch"})
			c.interrupt(n)
			n.expectBackForFree(name + "-owed")
			n.says(1, "job", "wait", name)
			n.awaitOutcome(name, "failed")
			n.expectContains("the events", history(n.alloc(once.AllocID).TaskStates[mainTask]), "at most once", "interrupted ("+c.reason)
			n.expectStory(name, "start SIGINT exit")
		})
	}
}
