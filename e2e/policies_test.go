package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPoliciesThatCannotBeMetAreSaidAtSubmit(t *testing.T) {
	n := newNode(t)
	for _, bad := range []struct {
		job    job
		reason string
	}{
		{periodicJob("bad-cron", nil, crons("61 * * * *")), "invalid cron line"},
		{periodicJob("bad-zone", nil, crons("@daily"), `time_zone = "Mars/Olympus"`), "unknown time_zone"},
		{job{ID: "port-twice", InGroup: block("network", staticPort("a", 7001), staticPort("b", 7001))}, "static port 7001 is already taken"},
		{job{ID: "label-twice", InGroup: block("network", `port "a" {}`, `port "a" {}`)}, `two ports are labelled "a"`},
		{job{ID: "two-leaders", InTask: "leader = true", InGroup: task{Name: "other", Command: witness("other"), InTask: "leader = true"}.hcl()}, "already the group's leader"},
	} {
		n.step(bad.job.ID, func(n *node) {
			n.expectContains("the refusal", n.runJob(1, bad.job), bad.reason, n.jobFile(bad.job.hcl())+":")
			expectEqual(n, "the jobs", len(n.jobIDs()), 0)
		})
	}
	n.step("a kill_timeout past the cap", func(n *node) {
		const limit = time.Second
		n.configure(`client { max_kill_timeout = "1s" }`)
		n.expectContains("the warning", n.runJob(0, stubbornJob("capped", time.Hour)), "kill_timeout", "client.max_kill_timeout of 1s")
		n.awaitStory("capped", "start")
		expectEqual(n, "the scope's stop timeout", n.property(n.awaitTask("capped").Scope, "TimeoutStopUSec"), "1s")
		ordered := time.Now()
		n.holdfast("job", "stop", "-detach", "capped")
		n.expectKilledOnTime("capped", ordered, limit)
	})
	n.step("missing controllers", func(n *node) {
		if controllers := strings.Fields(n.read("/sys/fs/cgroup/cgroup.controllers")); slices.Contains(controllers, "memory") {
			n.t.Fatalf("the container should lack the memory controller, and has %v", controllers)
		}
		n.expectContains("the submit", n.runJob(0, job{ID: "web"}), "memory", "not enforced")
		n.restartAgent()
		n.expectContains("the job's status", n.says(0, "job", "status", "web"), "memory", "not enforced")
		n.expectContains("the node's status", n.says(0, "node", "status", "-self"), "missing cgroup controllers", "memory")
	})
}
