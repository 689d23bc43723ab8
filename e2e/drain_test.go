package e2e

import (
	"testing"
	"time"
)

// The default deadline is past the unit's stop timeout, so this also shows that the agent extends that.
func TestDrainEndsAtItsDefaultDeadline(t *testing.T) {
	const deadline = 60 * time.Second
	n := newNodeOutOfTurn(t)
	n.setKillMode("mixed")
	n.launch(job{ID: "web"})
	n.launch(job{ID: "work", Type: "batch"})
	agent := n.mainPID(agentUnit)

	began := time.Now()
	wait := unitStop.begin(n)
	n.awaitStory("web", "start SIGINT exit")
	for _, signal := range []string{"HUP", "PIPE", "TERM"} { // none may cut the drain short
		n.kill(signal, agent)
	}
	wait()
	unitStop.inspect(n, drained)
	n.expectStory("work", "start SIGINT exit")
	n.expectWithin("the batch task's signal", n.lastNote("work", "SIGINT").At, began.Add(deadline), n.lastNote("web", "SIGINT").At.Add(deadline+slack))

	n.startAgent()
	n.expectBackForFree("web")
	n.expectBackForFree("work")
}

func TestDrainOnShutdownMakesAStopADrain(t *testing.T) {
	n := newNode(t)
	n.configure(`client { drain_on_shutdown { deadline = "2m" } }`)
	n.step("with a deadline", func(n *node) { n.expectFate(drained, unitStop) })
	n.configure(`client { drain_on_shutdown { force = true } }`)
	n.step("with force", func(n *node) { n.expectFate(stopped, unitStop) })
}
