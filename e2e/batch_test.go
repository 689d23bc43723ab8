package e2e

import (
	"strings"
	"testing"
)

func TestJobWaitExitsWithTheResult(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct {
		name, code string
		end        func(n *node, name string)
	}{
		{"success", "0", func(n *node, name string) { n.finish(name, 0) }},
		{"failure", "7", func(n *node, name string) { n.finish(name, 7) }},
		{"killed", "137", func(n *node, name string) { n.kill("KILL", n.lastNote(name, "start").PID) }},
		{"stopped", "1", func(n *node, name string) { n.holdfast("job", "stop", name) }},
	} {
		n.step(c.name, func(n *node) {
			n.launch(onceOnly(c.name))
			wait := n.inBackground("sh", "-c", `holdfast job wait "$1"; code=$?; echo "exit code $code"; test "$code" = "$2"`, "sh", c.name, c.code)
			n.crashAgent()
			c.end(n, c.name)
			wait()
		})
	}
	n.step("a retry is waited for", func(n *node) {
		n.submit(job{ID: "flaky", Type: "batch", InGroup: quickRetry, Command: witnessAfter("test -e /run/tried || { touch /run/tried; exit 3; }", "flaky", "exit=0")})
		n.holdfast("job", "wait", "flaky")
		n.expectStory("flaky", "start exit")
	})
	n.step("a service has no result", func(n *node) {
		n.launch(job{ID: "web"})
		n.expectContains("the refusal", n.says(1, "job", "wait", "web"), "no result")
	})
}

func TestFinishedBatchJobRunsAgainOnlyWhenAsked(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct {
		name, option string
		code         int
	}{{"succeeded", "exit=0", 0}, {"failed", "exit=5", 5}} {
		n.step(c.name, func(n *node) {
			j := job{ID: "report", Type: "batch", InGroup: noRetry, Command: witness(c.name, c.option)}
			n.submit(j)
			n.says(c.code, "job", "wait", j.ID)
			expectNothingRuns := func() {
				n.expectContains("the answer", n.runJob(0, j), "unchanged", c.name, "job start")
				n.settle()
				n.expectStory(c.name, "start exit")
				n.says(c.code, "job", "wait", j.ID)
			}
			expectNothingRuns()

			n.holdfast("system", "gc")
			n.awaitAllocFolders()
			n.crashAgent()
			expectNothingRuns()

			n.holdfast("job", "start", j.ID)
			n.says(c.code, "job", "wait", j.ID)
			n.expectStory(c.name, "start exit start exit")
		})
	}
}

func TestSystemJobsRunOnceOnTheNode(t *testing.T) {
	n := newNode(t)
	monitor := job{ID: "monitor", Type: "system", InGroup: quickRetry}
	first := n.launch(monitor)
	n.submit(job{ID: "sweep", Type: "sysbatch", Command: witness("sweep", "exit=0")})
	n.holdfast("job", "wait", "sweep")
	n.crashAgent()
	n.expectUndisturbed(first)

	n.finish("monitor", 0)
	n.awaitStory("monitor", "start exit start")
	monitor.InTask = `env { RELEASE = "2" }`
	n.runJob(0, monitor)
	n.awaitStory("monitor", "start exit start SIGINT exit start")
	expectEqual(n, "the release", n.environment(n.awaitTask("monitor").PID)["RELEASE"], "2")

	n.reboot()
	n.awaitStory("monitor", "start exit start "+told(2, "SIGINT exit start"))
	n.settle()
	n.expectStory("sweep", "start exit")
	expectEqual(n, "the processes in scopes", len(n.taskProcesses()), 1)
}

func TestDispatch(t *testing.T) {
	n := newNode(t)
	n.runJob(0, job{
		ID: "convert", Type: "batch", InGroup: noRetry, InTask: `dispatch_payload { file = "input" }`,
		InJob: block("parameterized", `payload = "required"`, `meta_required = ["name"]`, `meta_optional = ["option"]`),
		Command: witnessAfter(`cp "$NOMAD_TASK_DIR/input" "/run/got-$NOMAD_META_name"; echo "$NOMAD_JOB_PARENT_ID" >/run/parent`,
			"${NOMAD_META_name}", "${NOMAD_META_option}"),
	})
	n.write("/run/payload", "binary \x00\xff payload\n")
	dispatch := func(n *node, code int, flags ...string) string {
		return n.says(code, append([]string{"job", "dispatch", "convert", "/run/payload"}, flags...)...)
	}

	n.step("meta, payload and result", func(n *node) {
		dispatch(n, 0, "-wait", "-meta", "name=good", "-meta", "option=exit=0")
		dispatch(n, 9, "-wait", "-meta", "name=bad", "-meta", "option=exit=9")
		n.must("cmp", "/run/payload", "/run/got-good")
		expectEqual(n, "the parent's ID", n.read("/run/parent"), "convert")
		n.expectContains("the parent's status", n.holdfast("job", "status", "convert"), "succeeded", "failed")
	})
	n.step("one child for a token", func(n *node) {
		again := func() string {
			return shown(dispatch(n, 0, "-detach", "-idempotency-token", "order-1", "-meta", "name=single"), "Dispatched Job ID")
		}
		child := again()
		if !strings.HasPrefix(child, "convert/dispatch-") {
			n.t.Fatalf("the child is %q", child)
		}
		n.crashAgent()
		expectEqual(n, "the child after a crash", again(), child)
		n.awaitStory("single", "start")
		n.finish("single", 6)
		n.says(6, "job", "wait", child)
		expectEqual(n, "the child after its end", again(), child)
		n.settle()
		n.expectStory("single", "start exit")
	})
	n.step("refusals", func(n *node) {
		n.expectContains("no meta", dispatch(n, 1), `requires the meta key "name"`)
		n.expectContains("other meta", dispatch(n, 1, "-meta", "name=refused", "-meta", "colour=red"), `"colour"`)
		n.expectContains("no payload", n.says(1, "job", "dispatch", "-meta", "name=refused", "convert"), "requires a payload")
		n.write("/run/payload", strings.Repeat("x", 16<<10+1))
		n.expectContains("a large payload", dispatch(n, 1, "-meta", "name=refused"), "limit")
		n.expectContains("a wait for the parent", n.says(1, "job", "wait", "convert"), "no result")
		n.settle()
		n.expectStory("refused", "")
	})
}
