package e2e

import (
	"slices"
	"strings"
	"testing"

	"holdfast/internal/wire"
)

// followEvents starts `holdfast events -f` as a unit, and returns the file that it prints to.
func (n *node) followEvents(name string, args ...string) string {
	n.t.Helper()
	path := "/root/" + name + ".events"
	n.must(append([]string{"systemd-run", "--unit", name, "--property=StandardOutput=file:" + path, "--property=StandardError=journal", "holdfast", "events", "-f", "-all"}, args...)...)
	return path
}

func TestEventsOutlastTheAgent(t *testing.T) {
	n := newNode(t)
	asJSON, asText := n.followEvents("json", "-json"), n.followEvents("text", "web")
	web := n.launch(job{ID: "web"})
	n.launch(job{ID: "work", Type: "batch"})

	n.signalAndAwaitSuccessor(agentUnit, "KILL")
	n.stopAgent()
	n.finish("work", 0)
	n.awaitDeath(n.lastNote("work", "start").PID)
	n.setKillMode("control-group")
	n.startAgent()
	n.awaitOutcome("work", "succeeded")
	n.stopAgent()
	n.startAgent()
	n.awaitStory("web", "start SIGINT exit start")
	n.holdfast("job", "stop", "work")
	n.holdfast("job", "stop", "-purge", "web", "work")
	n.holdfast("system", "gc")
	n.eventually("the last events", func() bool { return strings.Contains(n.read(asText), "Ended") })
	n.holdfast("node", "eligibility", "-disable", "-self")
	n.eventually("the last events", func() bool { return strings.Contains(n.read(asJSON), "NodeEligibility") })

	n.step("a follower has what a later reader gets", func(n *node) {
		told := func(lines string) (events []wire.Event) {
			for line := range strings.Lines(lines) {
				event := decode[wire.Event](n, line)
				event.Payload = nil
				events = append(events, event)
			}
			return events
		}
		followed := told(n.read(asJSON))
		expectEqual(n, "the events", followed, told(n.holdfast("events", "-all", "-json")))
		var ends []string
		for _, event := range followed {
			if event.Type == "JobDeregistered" {
				ends = append(ends, event.Key+": "+event.Holdfast.Notes[0].Message)
			}
		}
		slices.Sort(ends)
		expectEqual(n, "the deregistrations", ends, []string{"web: purge ordered by uid 0", "work: purge ordered by uid 0", "work: stop ordered by uid 0"})
	})
	n.step("the lines tell the story", func(n *node) {
		text := n.read(asText)
		n.expectContains("the lines", text, "version 0: run ordered by uid 0", web.AllocID[:8], "Reattached", "Interrupted", "stopped: job stopped by uid 0")
		expectEqual(n, "the starts", strings.Count(text, "  Started  "), 2)
		expectEqual(n, "lines of another job", strings.Count(text, "work."), 0)
		n.expectContains("an exit with the agent down", n.holdfast("events", "work"), "Terminated", "Finished      succeeded")
		expectEqual(n, "the lines of -n 2", strings.Count(n.holdfast("events", "-n", "2"), "\n"), 1)
		n.expectContains("the refusal", n.mustFail(1, "holdfast", "events", "-index", "99999"), "ahead of the store")
	})
}
