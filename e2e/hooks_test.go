package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestHooksRunInOrderAndAgainOnlyWhenDue(t *testing.T) {
	n := newNode(t)
	n.submit(job{
		ID: "app", Command: witnessAfter("test -e /run/prepared", "app"),
		InGroup: quickRetry +
			task{Name: "prepare", Command: witnessAfter("touch /run/prepared", "prepare"), InTask: hookBlock("prestart")}.hcl() +
			task{Name: "proxy", Command: witness("proxy"), InTask: sidecarBlock}.hcl() +
			task{Name: "announce", Command: witness("announce", "exit=0"), InTask: hookBlock("poststart")}.hcl(),
	})
	prepared, started := 0, 0
	expectWholeStart := func(n *node) {
		prepared++
		started++
		n.awaitNote("prepare", "start", prepared)
		proxy := n.awaitNote("proxy", "start", started)
		n.crashAgent()
		n.awaitSaying(`waiting for prestart task "prepare"`, "alloc", "status", n.allocs("app")[0].ID)
		n.finish("prepare", 0)
		app := n.awaitNote("app", "start", started)
		n.awaitStory("announce", told(prepared, "start exit"))
		n.expectStory("prepare", told(prepared, "start exit"))
		n.expectNotBefore("the main task", app.At, n.lastNote("prepare", "exit").At)
		// A witness takes a while to speak, and PIDs tell the order of the forks.
		if announce := n.lastNote("announce", "start"); proxy.PID > app.PID || app.PID > announce.PID {
			n.t.Errorf("the sidecar, the main task and the poststart task have PIDs %d, %d and %d", proxy.PID, app.PID, announce.PID)
		}
		n.awaitRunning("app", 2)
	}
	expectNoHookAgain := func(n *node) {
		n.settle()
		n.expectStory("prepare", told(prepared, "start exit"))
		n.expectStory("announce", told(prepared, "start exit"))
		expectEqual(n, "the starts of the main task", len(n.notesOf("app", "start")), started)
	}

	n.step("first start", expectWholeStart)
	alloc := n.allocs("app")[0].ID
	n.step("not after an agent restart", func(n *node) {
		n.restartAgent()
		n.crashAgent()
		expectNoHookAgain(n)
	})
	n.step("not after a restart of the running tasks", func(n *node) {
		n.holdfast("alloc", "restart", alloc)
		started++
		n.awaitNote("app", "start", started)
		n.awaitNote("proxy", "start", started)
		expectNoHookAgain(n)
	})
	n.step("after a restart of all tasks", func(n *node) {
		n.holdfast("alloc", "restart", "-all-tasks", alloc)
		expectWholeStart(n)
	})
	n.step("after a reboot", func(n *node) {
		n.reboot()
		expectWholeStart(n)
	})
	n.step("after a power cut", func(n *node) {
		must(n.t, n.Cut())
		n.boot()
		expectWholeStart(n)
	})
}

func TestFailedPrestartKeepsTheMainTaskFromRunning(t *testing.T) {
	n := newNode(t)
	n.submit(job{ID: "work", Type: "batch", InGroup: noRetry +
		task{Name: "prepare", Command: witness("prepare", "exit=4"), InTask: hookBlock("prestart")}.hcl()})
	n.expectContains("the result", n.says(4, "job", "wait", "work"), `"prepare"`, "exited with code 4")
	n.expectStory("work", "")
	n.expectNothingLeft()
}

func TestPoststopRunsOnceAroundAnOutage(t *testing.T) {
	n := newNode(t)
	launch := func(n *node, name, jobType string, poststopOptions ...string) {
		n.submit(job{
			ID: name, Type: jobType, Command: witnessAfter(`echo "$NOMAD_ALLOC_ID" >"$NOMAD_ALLOC_DIR/data/shared"`, name, "linger=0.3"),
			InGroup: task{Name: "cleanup", InTask: hookBlock("poststop") + block("env", `OWN = "set"`), Command: witnessAfter(
				`grep -x "$NOMAD_ALLOC_ID" "$NOMAD_ALLOC_DIR/data/shared"; test "$OWN" = set; touch "$NOMAD_TASK_DIR/file" "$NOMAD_SECRETS_DIR/file"`,
				name+"-cleanup", poststopOptions...)}.hcl(),
		})
		n.awaitStory(name, "start")
	}
	expectOnce := func(n *node, name, outcome string) {
		n.awaitOutcome(name, outcome)
		n.restartAgent()
		n.settle()
		n.expectStory(name+"-cleanup", "start exit")
		n.expectNotBefore("the poststop task", n.lastNote(name+"-cleanup", "start").At, n.lastNote(name, "exit").At)
		n.expectNothingLeft()
	}

	n.step("stopped as the agent dies", func(n *node) {
		launch(n, "web", "service", "exit=0")
		n.sh(`holdfast job stop -detach web; systemctl kill --kill-who=main --signal=KILL holdfast; systemctl stop holdfast`)
		n.startAgent()
		expectOnce(n, "web", "stopped")
	})
	n.step("finished with the agent down", func(n *node) {
		launch(n, "work", "batch", "exit=0")
		n.stopAgent()
		n.finish("work", 0)
		n.awaitStory("work", "start exit")
		n.startAgent()
		expectOnce(n, "work", "succeeded")
	})
	n.step("the poststop task itself ends with the agent down", func(n *node) {
		launch(n, "slow", "service")
		n.holdfast("job", "stop", "-detach", "slow")
		n.awaitStory("slow-cleanup", "start")
		n.crashAgent()
		expectEqual(n, "the outcome while it runs", n.jobDetail("slow").Outcome, "")
		n.stopAgent()
		n.finish("slow-cleanup", 0)
		n.startAgent()
		expectOnce(n, "slow", "stopped")
	})
}

func TestTaskThatIsBeingStoppedIsNeverRestarted(t *testing.T) {
	n := newNode(t)
	for name, settings := range map[string]string{"in-delay": `shutdown_delay = "1h"`, "in-grace": `kill_timeout = "1h"`} {
		n.step(name, func(n *node) {
			victim := n.launch(job{ID: name, Command: witness(name, "stubborn"), InGroup: quickRetry, InTask: settings})
			n.holdfast("job", "stop", "-detach", name)
			n.awaitSaying("Killing", "alloc", "status", victim.AllocID)
			n.crashAgent()
			n.kill("KILL", victim.PID)
			n.awaitOutcome(name, "stopped")
			n.settle()
			expectEqual(n, "the starts", len(n.notesOf(name, "start")), 1)
			expectEqual(n, "the Killing events", strings.Count(history(n.alloc(victim.AllocID).TaskStates[mainTask]), "Killing:"), 1)
		})
	}
	n.step("no-shutdown-delay", func(n *node) {
		n.launch(job{ID: "hurried", InGroup: `shutdown_delay = "1h"`, InTask: `shutdown_delay = "1h"`})
		ordered := time.Now()
		n.holdfast("job", "stop", "-no-shutdown-delay", "-timeout", patience.String(), "hurried")
		n.expectWithin("the signal", n.lastNote("hurried", "SIGINT").At, ordered, ordered.Add(stopMargin+slack))
	})
}
