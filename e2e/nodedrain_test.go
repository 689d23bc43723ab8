package e2e

import (
	"fmt"
	"testing"
	"time"
)

func (n *node) expectEligibility(want string, reasons ...string) {
	n.t.Helper()
	status := n.holdfast("node", "status", "-self")
	n.expectShown(status, map[string]string{"Eligibility": want})
	n.expectContains("the node's status", status, reasons...)
}

// launchEachKind starts a service, a batch job and a system job, and returns their names.
func (n *node) launchEachKind(prefix string) (web, work, monitor string) {
	n.t.Helper()
	web, work, monitor = prefix+"-web", prefix+"-work", prefix+"-monitor"
	n.launch(job{ID: web})
	n.launch(job{ID: work, Type: "batch"})
	n.launch(job{ID: monitor, Type: "system"})
	return web, work, monitor
}

func TestNodeDrain(t *testing.T) {
	n := newNode(t)
	n.step("batch work gets until the deadline, and system jobs go last", func(n *node) {
		const deadline = 3 * time.Second
		web, work, monitor := n.launchEachKind("deadline")
		ordered := time.Now()
		wait := n.inBackground("holdfast", "node", "drain", "-self", "-enable", "-deadline", deadline.String(), "-m", "new disks")
		begun := n.awaitNote(web, "SIGINT", 1).At
		n.crashAgent()
		wait()
		expectEqual(n, "the processes in scopes", n.taskProcesses(), []string{})
		n.expectWithin("the batch task's signal", n.lastNote(work, "SIGINT").At, ordered.Add(deadline), begun.Add(deadline+slack))
		n.expectNotBefore("the system task's signal", n.lastNote(monitor, "SIGINT").At, n.lastNote(work, "exit").At)

		n.reboot()
		n.expectEligibility("ineligible", "drained by", "new disks")
		n.expectContains("the reason", n.runJob(2, job{ID: work, Type: "batch"}), "ineligible")
		expectEqual(n, "the processes in scopes", n.taskProcesses(), []string{})
		n.holdfast("node", "eligibility", "-self", "-enable")
		for _, name := range []string{web, work, monitor} {
			n.expectBackForFree(name)
		}
		n.holdfast("job", "stop", web, work, monitor)
	})
	n.step("batch work that finishes in time ends the drain", func(n *node) {
		web, work, monitor := n.launchEachKind("patient")
		wait := n.inBackground("holdfast", "node", "drain", "-self", "-enable", "-no-deadline")
		n.awaitStory(web, "start SIGINT exit")
		n.restartAgent()
		n.finish(work, 0)
		wait()
		n.holdfast("node", "drain", "-self", "-disable")
		n.expectBackForFree(web)
		n.expectBackForFree(monitor)
		n.holdfast("job", "wait", work)
		n.expectStory(work, "start exit")
		n.holdfast("job", "stop", web, monitor)
	})
	n.step("force and ignore-system", func(n *node) {
		web, work, monitor := n.launchEachKind("forced")
		spared := n.awaitTask(monitor)
		n.holdfast("node", "drain", "-self", "-enable", "-force", "-ignore-system", "-timeout", patience.String())
		n.expectStory(web, "start SIGINT exit")
		n.expectStory(work, "start SIGINT exit")
		n.crashAgent()
		n.holdfast("node", "eligibility", "-self", "-enable")
		n.expectBackForFree(web)
		n.expectBackForFree(work)
		n.expectUndisturbed(spared)
		n.holdfast("job", "stop", web, work, monitor)
	})
	n.step("a drain that is called off", func(n *node) {
		web, work, _ := n.launchEachKind("cancelled")
		spared := n.awaitTask(work)
		n.holdfast("node", "drain", "-self", "-enable", "-detach")
		n.awaitStory(web, "start SIGINT exit")
		n.holdfast("node", "drain", "-self", "-disable")
		n.expectBackForFree(web)
		n.expectUndisturbed(spared)
	})
}

func TestCordonOutlastsRestartsAndTheNodesOwnDrain(t *testing.T) {
	n := newNode(t)
	n.configure(`client { drain_on_shutdown { force = true } }`)
	web := n.launch(job{ID: "web"})
	n.holdfast("node", "eligibility", "-self", "-disable")
	n.expectContains("the reason", n.runJob(2, job{ID: "new"}), "ineligible", "cordoned by")
	n.crashAgent()
	n.restartAgent()
	n.expectUndisturbed(web)

	n.stopAgent()
	n.startAgent()
	n.expectBackForFree("web")
	n.expectEligibility("ineligible", "cordoned by")
	n.reboot()
	n.awaitNote("web", "start", 3)
	n.expectEligibility("ineligible", "cordoned by")
	n.expectStory("new", "")

	n.holdfast("node", "eligibility", "-self", "-enable")
	n.awaitStory("new", "start")
}

func TestDrainOnShutdownOutlastsStraySignalsAndTheUnitsTimeout(t *testing.T) {
	const (
		unitTimeout = 3 * time.Second
		deadline    = 2*unitTimeout + time.Second
	)
	n := newNode(t)
	n.overrideAgentUnit("TimeoutStopSec", unitTimeout.String())
	n.configure(block("client", block("drain_on_shutdown", fmt.Sprintf("deadline = %q", deadline), "ignore_system_jobs = true")))
	web, work, monitor := n.launchEachKind("own")
	spared, agent := n.awaitTask(monitor), n.mainPID(agentUnit)

	ordered := time.Now()
	wait := unitStop.begin(n)
	begun := n.awaitNote(web, "SIGINT", 1).At
	n.kill("HUP", agent)
	n.kill("PIPE", agent)
	wait()
	n.expectStoppedCleanly()
	expectEqual(n, "the agent's exit", n.property(agentUnit, "ExecMainStatus"), "0")
	n.expectStory(work, "start SIGINT exit")
	n.expectWithin("the batch task's signal", n.lastNote(work, "SIGINT").At, ordered.Add(deadline), begun.Add(deadline+slack))

	n.startAgent()
	n.expectEligibility("eligible")
	n.expectBackForFree(web)
	n.expectBackForFree(work)
	n.expectUndisturbed(spared)
}
