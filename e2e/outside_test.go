package e2e

import (
	"strconv"
	"strings"
	"testing"
)

func TestActionsFromOutside(t *testing.T) {
	n := newNode(t)
	n.step("an exit of its own needs no look in the journal", func(n *node) {
		n.submit(job{ID: "plain", Type: "batch", Command: witness("plain", "exit=0")})
		n.awaitOutcome("plain", "succeeded")
		expectEqual(n, "the look-ups", n.journal("--field=HOLDFAST_INQUIRY"), "")
	})
	n.step("status changes nothing", func(n *node) {
		task := n.launch(onceOnly("looked-at"))
		n.expectContains("the status", n.systemctl("status", task.Scope), "holdfast task main of looked-at.group[0], allocation "+task.AllocID[:8])
		n.systemctl("kill", "--signal=HUP", task.Scope)
		n.awaitStory(task.Job, "start SIGHUP")
		n.finish(task.Job, 0)
		n.awaitOutcome(task.Job, "succeeded")
		n.awaitEvent(task, "Outside Action: systemd sent SIGHUP to "+task.Scope)
	})
	n.step("a stop is charged, though the task exits 0", func(n *node) {
		task := n.launch(job{ID: "stopped", Type: "batch", InGroup: quickRetry})
		n.systemctl("stop", task.Scope)
		n.awaitEvent(task, "Restarting: stopped from outside holdfast, and exited with code 0; restarting in")
		words := "Outside Action: stopped from outside holdfast: systemd stopped " + task.Scope
		n.expectContains("the events", n.eventsOf(task), words, "attempt 1 of 10")
		n.expectContains("the journal", n.journal(), words)
		n.holdfast("job", "stop", task.Job)
	})
	n.step("a kill", func(n *node) {
		for signal, words := range map[string]string{"TERM": "exited with code 0", "KILL": "killed by SIGKILL (signal 9), which holdfast did not send"} {
			task := n.launch(onceOnly("killed-" + signal))
			n.try("systemctl", "kill", "--signal="+signal, task.Scope) // it can fail on a scope that its own signal has emptied
			n.awaitOutcome(task.Job, "failed")
			n.expectContains("the events", n.eventsOf(task), "Terminated: "+words, "signalled from outside holdfast: systemd sent SIG"+signal)
		}
	})
	n.step("a signal through holdfast is its own", func(n *node) {
		task := n.launch(onceOnly("signalled"))
		n.holdfast("alloc", "signal", task.AllocID)
		n.awaitOutcome(task.Job, "failed")
		n.expectContains("the events", n.eventsOf(task), "Terminated: killed by SIGKILL (signal 9)\n")
	})
	n.step("a stalled journal holds up no result for good", func(n *node) {
		task := n.launch(onceOnly("untold"))
		n.systemctl("status", task.Scope)
		journald := n.mainPID("systemd-journald")
		n.kill("STOP", journald)
		defer n.kill("CONT", journald)
		n.finish(task.Job, 0)
		n.awaitOutcome(task.Job, "succeeded")
	})
	n.step("a stop with the agent down", func(n *node) {
		stopped, finished := n.launch(onceOnly("away-stopped")), n.launch(onceOnly("away-finished"))
		n.stopAgent()
		n.systemctl("stop", stopped.Scope)
		n.systemctl("status", finished.Scope)
		n.finish(finished.Job, 0)
		n.awaitDeath(finished.PID)
		n.startAgent()
		n.awaitOutcome(stopped.Job, "failed")
		n.awaitEvent(stopped, "stopped from outside holdfast")
		n.awaitOutcome(finished.Job, "succeeded")
	})
	n.step("a keeper that dies during a release costs no attempt", func(n *node) {
		n.holdfast("job", "run", "-detach", n.jobFile(job{ID: "gated", Type: "batch", InGroup: noRetry + task{
			Name: "first", Command: witness("first"), InTask: hookBlock("prestart"),
		}.hcl(), Command: witness("gated", "exit=0")}.hcl()))
		n.awaitStory("first", "start")
		// The gate waits for its scope, and is paused there.
		must(n.t, n.FreezeInit())
		n.finish("first", 0)
		var gate int
		n.eventually("a gate", func() bool {
			gate, _ = strconv.Atoi(strings.TrimSpace(n.try("pgrep", "-fx", "holdfast-keeper gate").Stdout))
			return gate != 0
		})
		n.kill("STOP", gate)
		must(n.t, n.ThawInit())
		n.eventually("the release", func() bool {
			return n.sh(`grep -ls '"PID":'$1'.*"Released":true' /run/holdfast-keeper/*.run || true`, strconv.Itoa(gate)) != ""
		})
		n.signalAndAwaitSuccessor(keeperUnit, "KILL")
		n.try("kill", "-s", "CONT", strconv.Itoa(gate))
		n.awaitOutcome("gated", "succeeded")
		n.expectStory("gated", "start exit")
		n.expectNothingLeft()
	})
}
