package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

var quickUpdate = block("update", `min_healthy_time = "100ms"`)

func TestPlanHistoryAndRevert(t *testing.T) {
	n := newNode(t)
	file := job{ID: "web", InJob: quickUpdate, InTask: `env { RELEASE = "first" }`}
	plan := func(n *node, code int) string { return n.says(code, "job", "plan", n.jobFile(file.hcl())) }
	n.expectContains("the plan of a new job", plan(n, 1), "1 to create")
	expectEqual(n, "the jobs after a plan", len(n.jobIDs()), 0)
	web := n.launch(file)
	n.expectContains("the plan of the same job", plan(n, 0), "unchanged")

	n.step("a change in place", func(n *node) {
		file.InGroup = quickRetry
		file.InTask += "\nkill_signal = \"SIGQUIT\"\n" + serviceBlock(scriptCheck("added", "true"))
		n.expectContains("the plan", plan(n, 0), "1 to update in place", "SIGQUIT")
		n.runJob(0, file)
		n.crashAgent()
		n.awaitChecks(web.AllocID, map[string]string{"added": "success"})
		n.expectUndisturbed(web)
		n.expectShown(n.holdfast("alloc", "status", web.AllocID), map[string]string{"Job Version": "1", "Attempts": "0 of 10 used"})
	})
	n.step("a change that replaces", func(n *node) {
		file.InTask = strings.Replace(file.InTask, "first", "second", 1)
		planned := plan(n, 1)
		n.expectContains("the plan", planned, "1 to replace", `"first" => "second"`)
		n.expectUndisturbed(web)
		_, index, _ := strings.Cut(planned, "Job Modify Index: ")
		n.says(1, "job", "run", "-check-index", "1", n.jobFile(file.hcl()))
		n.holdfast("job", "run", "-check-index", strings.Fields(index)[0], n.jobFile(file.hcl()))
		n.awaitStory("web", "start SIGQUIT exit start")
		expectEqual(n, "the release", n.environment(n.awaitTask("web").PID)["RELEASE"], "second")
	})
	n.step("history and inspect", func(n *node) {
		n.restartAgent()
		n.expectContains("the history", n.holdfast("job", "history", "-p", "web"), `"first" => "second"`, "SIGQUIT")
		for version, want := range map[string]string{"0": "first", "2": "second"} {
			inspected := decode[struct{ Job api.Job }](n, n.holdfast("job", "inspect", "-version", version, "web")).Job
			expectEqual(n, "the release of version "+version, inspected.TaskGroups[0].Tasks[0].Env["RELEASE"], want)
		}
		n.expectContains("a run of what inspect prints", n.sh("holdfast job inspect web | holdfast job run - 2>&1"), "unchanged")
	})
	n.step("revert", func(n *node) {
		n.expectContains("a version that never was", n.says(1, "job", "revert", "web", "9"), "no version 9")
		n.holdfast("job", "revert", "web", "0")
		n.awaitStory("web", "start "+told(2, "SIGQUIT exit start"))
		expectEqual(n, "the release", n.environment(n.awaitTask("web").PID)["RELEASE"], "first")
		n.expectShown(n.holdfast("job", "status", "web"), map[string]string{"Version": "3"})
	})
	n.step("stop, start and purge", func(n *node) {
		n.holdfast("job", "stop", "web")
		n.crashAgent()
		n.holdfast("job", "start", "web")
		n.awaitStory("web", "start "+told(2, "SIGQUIT exit start")+" SIGINT exit start")
		n.holdfast("job", "stop", "-purge", "web")
		n.says(1, "job", "history", "web")
		n.awaitAllocFolders()
		n.expectNothingLeft()
	})
}

func TestScaleRestartAndAllocStop(t *testing.T) {
	n := newNode(t)
	n.submit(job{ID: "web", InJob: quickUpdate, InGroup: noRetry, Command: witness("web-${NOMAD_ALLOC_INDEX}", "linger=0.2")})
	n.awaitStory("web-0", "start")
	allocIDs := func(n *node) (ids []string) {
		for _, task := range n.awaitRunning("web", 2) {
			ids = append(ids, task.AllocID)
		}
		slices.Sort(ids)
		return ids
	}

	n.step("scale", func(n *node) {
		n.holdfast("job", "scale", "web", "3")
		n.awaitStory("web-1", "start")
		n.awaitStory("web-2", "start")
		n.holdfast("job", "scale", "-detach", "web", "group", "2")
		n.crashAgent()
		n.awaitStory("web-2", "start SIGINT exit")
		n.awaitRunning("web", 2)
		n.expectStory("web-0", "start")
		n.expectStory("web-1", "start")
	})
	n.step("restart, one at a time", func(n *node) {
		before := allocIDs(n)
		n.holdfast("job", "restart", "-on-error", "fail", "web")
		n.awaitStory("web-0", "start SIGINT exit start")
		n.awaitStory("web-1", "start SIGINT exit start")
		expectEqual(n, "the allocations", allocIDs(n), before)
		first, second := "web-0", "web-1"
		if n.lastNote(second, "SIGINT").At.Before(n.lastNote(first, "SIGINT").At) {
			first, second = second, first
		}
		n.expectNotBefore("the second restart", n.lastNote(second, "SIGINT").At, n.lastNote(first, "exit").At)
	})
	n.step("restart by replacing", func(n *node) {
		before := allocIDs(n)
		wait := n.inBackground("holdfast", "job", "restart", "-reschedule", "-batch-size", "100%", "-on-error", "fail", "web")
		n.awaitNote("web-0", "SIGINT", 2)
		n.awaitNote("web-1", "SIGINT", 2)
		n.crashAgent()
		wait()
		n.awaitStory("web-0", "start "+told(2, "SIGINT exit start"))
		n.awaitStory("web-1", "start "+told(2, "SIGINT exit start"))
		expectEqual(n, "an allocation was kept", slices.ContainsFunc(allocIDs(n), func(id string) bool { return slices.Contains(before, id) }), false)
	})
	n.step("alloc stop", func(n *node) {
		tasks := n.awaitRunning("web", 2)
		old := tasks[slices.IndexFunc(tasks, func(task wire.Task) bool { return task.AllocName == "web.group[1]" })].AllocID
		n.holdfast("alloc", "stop", old)
		n.awaitStory("web-1", "start "+told(3, "SIGINT exit start"))
		n.expectStory("web-0", "start "+told(2, "SIGINT exit start"))
		ended := n.alloc(old)
		expectEqual(n, "the outcome", ended.Holdfast.Outcome, "interrupted")
		expectEqual(n, "the reschedules used", n.alloc(ended.NextAllocation).Holdfast.ReschedulesUsed, 0)
	})
	n.step("scale to nothing", func(n *node) {
		n.holdfast("job", "scale", "web", "0")
		n.expectNothingLeft()
	})
}
