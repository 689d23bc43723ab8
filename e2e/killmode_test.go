package e2e

import "testing"

var killModes = []struct {
	name                   string
	atUnitStop, atFarewell fate
}{
	{"process", kept, stopped},
	{"none", kept, stopped},
	{"mixed", drained, drained},
	{"control-group", stopped, stopped},
}

func TestKillModeTable(t *testing.T) {
	t.Parallel()
	for _, mode := range killModes {
		t.Run(mode.name, func(t *testing.T) {
			n := newNode(t)
			n.setKillMode(mode.name)
			n.step("stop", func(n *node) {
				journal := n.expectFate(mode.atUnitStop, unitStop)
				n.expectContains("the journal", journal, "KillMode="+mode.name+": "+string(mode.atUnitStop))
				if mode.atUnitStop == kept {
					n.expectContains("the journal", journal, "to stop them, run: holdfast agent -stop-tasks")
				}
			})
			n.step("shutdown", func(n *node) {
				n.expectContains("the journal", n.expectFate(mode.atFarewell, hostShutdown), "shutting down: "+string(mode.atFarewell))
			})
			n.step("removal", func(n *node) { n.expectFate(mode.atFarewell, packageRemoval) })
		})
	}
}

func TestPassingEventsKeepTasks(t *testing.T) {
	t.Parallel()
	for _, mode := range killModes {
		t.Run(mode.name, func(t *testing.T) {
			n := newNode(t)
			n.setKillMode(mode.name)
			web, work := n.launch(job{ID: "web"}), n.launch(job{ID: "work", Type: "batch"})
			passes := func(name string, event func(n *node)) {
				n.step(name, func(n *node) {
					old := n.mainPID(agentUnit)
					event(n)
					n.awaitSuccessor(agentUnit, old)
					expectEqual(n, "the old agent lives", n.alive(old), false)
					n.expectUndisturbed(web, work)
				})
			}
			passes("restart", func(n *node) {
				n.systemctl("restart", agentUnit)
				n.expectContains("the journal", n.journal("--identifier=holdfast"), "is restarting: "+string(kept))
			})
			passes("try-restart", func(n *node) { n.systemctl("try-restart", agentUnit) })
			passes("hung restart", func(n *node) {
				n.hangAgent()
				n.systemctl("restart", agentUnit)
			})
			passes("reinstall", (*node).install)
			passes("SIGKILL", func(n *node) { n.signalAndAwaitSuccessor(agentUnit, "KILL") })
			passes("SIGTERM", func(n *node) { n.signalAndAwaitSuccessor(agentUnit, "TERM") })
			passes("watchdog", func(n *node) {
				expectEqual(n, "the packaged watchdog", n.property(agentUnit, "WatchdogUSec"), "1min")
				n.overrideAgentUnit("WatchdogSec", "4")
				n.systemctl("restart", agentUnit)
				n.overrideAgentUnit("WatchdogSec", "60") // for the next agent
				paused := n.mainPID(agentUnit)
				n.pauseAgent()
				n.awaitSuccessor(agentUnit, paused)
				n.expectContains("the journal", n.journal(), "Watchdog timeout")
			})
		})
	}
}

func TestKillModeTableWithAFrozenAgent(t *testing.T) {
	t.Parallel()
	for _, mode := range killModes {
		t.Run(mode.name, func(t *testing.T) {
			n := newNode(t)
			n.setKillMode(mode.name)
			n.step("paused stop", func(n *node) { n.expectFate(mode.atUnitStop, unitStop.after((*node).pauseAgent)) })
			n.step("hung stop", func(n *node) {
				n.expectContains("the journal", n.expectFate(mode.atUnitStop, unitStop.after((*node).hangAgent)), string(mode.atUnitStop))
			})
			n.step("hung shutdown", func(n *node) { n.expectFate(mode.atFarewell, hostShutdown.after((*node).hangAgent)) })
			n.step("hung removal", func(n *node) { n.expectFate(mode.atFarewell, packageRemoval.after((*node).hangAgent)) })
		})
	}
}

func TestFarewellWithTheAgentAlreadyStopped(t *testing.T) {
	t.Parallel()
	for _, mode := range killModes {
		t.Run(mode.name, func(t *testing.T) {
			n := newNode(t)
			leaveTasksBehind := func(n *node) {
				n.setKillMode("process")
				n.stopAgent()
				n.setKillMode(mode.name)
			}
			n.step("shutdown", func(n *node) { n.expectFate(mode.atFarewell, hostShutdown.after(leaveTasksBehind)) })
			n.step("removal", func(n *node) { n.expectFate(mode.atFarewell, packageRemoval.after(leaveTasksBehind)) })
			n.step("stop-tasks", func(n *node) { n.expectFate(mode.atFarewell, stopTasksCommand.after(leaveTasksBehind)) })
		})
	}
}

func TestStopTasksIsRefusedBesideALiveAgent(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	n.expectContains("the refusal", n.mustFail(1, "holdfast", "agent", "-stop-tasks"), "another holdfast agent")
	n.expectUndisturbed(web)
}
