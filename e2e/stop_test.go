package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// stopMargin is what a stop may take beyond its stages.
const stopMargin = time.Second

func stubbornJob(name string, timeout time.Duration) job {
	return job{ID: name, Command: witness(name, "stubborn"), InTask: fmt.Sprintf("kill_timeout = %q", timeout)}
}

// expectKilledOnTime checks that a stubborn witness had one signal, its whole timeout, and no more.
func (n *node) expectKilledOnTime(name string, ordered time.Time, timeout time.Duration) {
	n.t.Helper()
	died := n.awaitDeath(n.lastNote(name, "start").PID)
	n.expectStory(name, "start SIGINT")
	n.expectWithin("the death of "+name, died, ordered.Add(timeout), n.lastNote(name, "SIGINT").At.Add(timeout+stopMargin+slack))
}

func TestStopEndsWithSystemdFrozen(t *testing.T) {
	const timeout = 2 * time.Second
	n := newNode(t)
	n.launch(stubbornJob("deaf", timeout))
	must(t, n.FreezeInit())

	ordered := time.Now()
	wait := n.inBackground("holdfast", "job", "stop", "deaf")
	n.expectKilledOnTime("deaf", ordered, timeout)
	n.expectWithin("the signal", n.lastNote("deaf", "SIGINT").At, ordered, ordered.Add(slack))
	wait()
	n.awaitOutcome("deaf", "stopped")

	n.submit(job{ID: "next"})
	must(t, n.ThawInit())
	n.awaitStory("next", "start")
	n.holdfast("job", "stop", "next")
	n.expectNothingLeft()
}

func TestStopKeepsItsDeadlineWhenAgentAndKeeperDie(t *testing.T) {
	// A deadline that began again at the deaths would be missed by more than the slack.
	const (
		untilDeaths = stopMargin + slack + 2*time.Second
		timeout     = 2 * untilDeaths
	)
	n := newNode(t)
	deaf := n.launch(stubbornJob("deaf", timeout))
	n.overrideAgentUnit("Restart", "no")
	ordered := time.Now()
	n.holdfast("job", "stop", "-detach", "deaf")
	n.awaitStory("deaf", "start SIGINT")

	time.Sleep(time.Until(n.lastNote("deaf", "SIGINT").At.Add(untilDeaths)))
	n.kill("KILL", n.mainPID(agentUnit))
	n.kill("KILL", n.mainPID(keeperUnit))
	n.holdfast("ps")
	n.expectKilledOnTime("deaf", ordered, timeout)
	expectEqual(n, "the agent's PID", n.mainPID(agentUnit), 0)

	n.startAgent()
	expectEqual(n, "the outcome", n.awaitEnded(deaf.AllocID).Holdfast.Outcome, "stopped")
	n.expectNothingLeft()
}

func TestChildThatLeavesTheSessionIsGoneAfterAStop(t *testing.T) {
	n := newNode(t)
	launchWithChild := func(n *node, name, options string) (child int) {
		n.launch(job{ID: name, InTask: `kill_timeout = "1s"`, InGroup: noRetry, Command: shell(fmt.Sprintf(
			"setsid --fork /usr/local/bin/witness %s-child stubborn; exec /usr/local/bin/witness %[1]s %s", name, options))})
		n.awaitStory(name+"-child", "start")
		return n.lastNote(name+"-child", "start").PID
	}
	for name, options := range map[string]string{"obedient": "", "stubborn": "stubborn"} {
		n.step(name+" parent", func(n *node) {
			child := launchWithChild(n, name, options)
			n.holdfast("job", "stop", name)
			expectEqual(n, "the child lives", n.alive(child), false)
			n.expectStory(name+"-child", "start") // the signal is for the main process alone
			n.expectNothingLeft()
		})
	}
	n.step("parent that exits with the agent down", func(n *node) {
		child := launchWithChild(n, "leaver", "")
		n.stopAgent()
		n.finish("leaver", 0)
		n.awaitDeath(child)
		n.startAgent()
		n.expectNothingLeft()
	})
}

func TestKillSignalAndTimeout(t *testing.T) {
	const timeout = 7 * time.Second // not the default
	n := newNode(t)
	n.launch(job{ID: "quitter", InTask: `kill_signal = "SIGQUIT"`})
	deaf := n.launch(stubbornJob("deaf", timeout))
	expectEqual(n, "the scope's stop timeout", n.property(deaf.Scope, "TimeoutStopUSec"), "7s")
	expectEqual(n, "the scope's signal", n.property(n.awaitTask("quitter").Scope, "KillSignal"), "3")
	n.systemctl("restart", agentUnit)

	ordered := time.Now()
	n.holdfast("job", "stop", "-detach", "deaf", "quitter")
	n.awaitStory("quitter", "start SIGQUIT exit")
	n.expectKilledOnTime("deaf", ordered, timeout)
	n.expectContains("the events", history(n.awaitEnded(deaf.AllocID).TaskStates[mainTask]), "kill_timeout of 7s ran out")
	n.expectNothingLeft()
}

func TestAgentStopCatchesTasksThatAreStarting(t *testing.T) {
	const count = 20
	n := newNode(t)
	n.setKillMode("control-group")
	n.submit(job{ID: "many", Count: count, Command: witness("many-${NOMAD_ALLOC_INDEX}")})
	n.stopAgent()
	n.expectEmptyUnless(false)

	n.startAgent()
	for _, task := range n.awaitRunning("many", count) {
		expectEqual(n, "the attempts used by "+task.AllocName, task.AttemptsUsed, 0)
	}
	expectEqual(n, "the processes in scopes", len(n.taskProcesses()), count)
	expectEqual(n, "some copies overlapped", strings.Contains(n.sh(`cat "$1"/*`, notesDir), "overlap"), false)
}
