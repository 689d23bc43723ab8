package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

// release is a version of a job. Its copies are witnesses named JOB-VERSION-INDEX, healthy once approved.
func release(name, version string, count int, terms ...string) job {
	copyName := name + "-" + version + "-${NOMAD_ALLOC_INDEX}"
	return job{
		ID: name, Count: count, Command: witness(copyName),
		InGroup: block("update", append(terms, `min_healthy_time = "100ms"`)...),
		InTask:  serviceBlock(scriptCheck("approved", fmt.Sprintf("test -e /run/approved/%s-%s || test -e /run/approved/%s || exit 2", name, version, copyName))),
	}
}

// approve takes JOB-VERSION, or the name of one copy.
func (n *node) approve(name string) { n.write("/run/approved/"+name, "") }

// copies lists the job's witnesses that are alive, from /proc, as VERSION-INDEX.
func (n *node) copies(name string) string {
	n.t.Helper()
	return n.sh(`ps -e -o args= | sed -n "s|^/usr/bin/python3 -IS /usr/local/bin/witness $1-||p" | sort | xargs`, name)
}

func (n *node) awaitCopies(name, want string) {
	n.t.Helper()
	eventuallyEqual(n, "the copies of "+name, func() string { return n.copies(name) }, want)
	for copyName := range strings.FieldsSeq(want) {
		n.awaitNote(name+"-"+copyName, "start", 1)
	}
}

// deployFirst deploys a healthy version "a".
func (n *node) deployFirst(name string, count int, terms ...string) {
	n.t.Helper()
	n.approve(name + "-a")
	n.expectContains("the progress", n.runJob(0, release(name, "a", count, terms...)), fmt.Sprintf("%d of %[1]d healthy", count))
	for index := range count {
		n.awaitStory(fmt.Sprintf("%s-a-%d", name, index), "start")
	}
}

func (n *node) deployment(name string, version uint64) (found api.Deployment) {
	n.t.Helper()
	n.eventually(fmt.Sprint("the deployment of version ", version), func() bool {
		all := decode[[]api.Deployment](n, n.holdfast("job", "deployments", "-json", name))
		i := slices.IndexFunc(all, func(d api.Deployment) bool { return d.JobVersion == version })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func (n *node) awaitDeployment(name string, version uint64, status string) {
	n.t.Helper()
	eventuallyEqual(n, fmt.Sprint("the deployment of version ", version), func() string { return n.deployment(name, version).Status }, status)
}

func TestRollingUpdateHonoursMaxParallel(t *testing.T) {
	n := newNode(t)
	n.deployFirst("web", 4, "max_parallel = 2")
	wait := n.inBackground("holdfast", "job", "run", n.jobFile(release("web", "b", 4, "max_parallel = 2").hcl()))
	for _, turn := range []struct{ copies, approved string }{
		{"a-2 a-3 b-0 b-1", "web-b-1"},
		{"a-3 b-0 b-1 b-2", "web-b"},
	} {
		n.awaitCopies("web", turn.copies)
		n.crashAgent()
		n.settle()
		expectEqual(n, "the copies while two are not yet healthy", n.copies("web"), turn.copies)
		n.approve(turn.approved)
	}
	wait()
	n.awaitCopies("web", "b-0 b-1 b-2 b-3")
	for index := range 4 {
		old, next := fmt.Sprint("web-a-", index), fmt.Sprint("web-b-", index)
		n.expectStory(old, "start SIGINT exit")
		n.expectStory(next, "start")
		n.expectNotBefore("the start of "+next, n.lastNote(next, "start").At, n.lastNote(old, "exit").At)
	}
	n.expectContains("the deployment", n.holdfast("deployment", "status", n.deployment("web", 1).ID), "successful")
}

func TestMinHealthyTimeSpacesAnUpdate(t *testing.T) {
	const minHealthyTime = 1500 * time.Millisecond
	n := newNode(t)
	version := func(name string) job {
		return job{ID: "web", Count: 2, Command: witness(name + "-${NOMAD_ALLOC_INDEX}"), InJob: block("update", fmt.Sprintf("min_healthy_time = %q", minHealthyTime))}
	}
	n.runJob(0, version("a"))
	n.awaitStory("a-0", "start")
	n.awaitStory("a-1", "start")
	n.runJob(0, version("b"))
	n.expectNotBefore("the second replacement", n.lastNote("a-1", "SIGINT").At, n.lastNote("a-0", "exit").At.Add(minHealthyTime))
}

func TestCanaries(t *testing.T) {
	n := newNode(t)
	// The old copies must be untouched beside the canary, also by a new agent.
	beginWithCanary := func(n *node, name string, terms ...string) {
		terms = append(terms, "canary = 1")
		n.deployFirst(name, 2, terms...)
		n.submit(release(name, "b", 2, terms...))
		n.awaitCopies(name, "a-0 a-1 b-0")
		n.crashAgent()
		n.settle()
		n.expectStory(name+"-a-0", "start")
		n.expectStory(name+"-a-1", "start")
	}
	expectPromoted := func(n *node, name string) {
		n.awaitDeployment(name, 1, "successful")
		n.awaitCopies(name, "b-0 b-1")
		n.expectStory(name+"-b-0", "start")
		n.holdfast("job", "stop", name)
	}

	n.step("promoted by hand", func(n *node) {
		beginWithCanary(n, "manual")
		id := n.deployment("manual", 1).ID
		n.expectContains("an early promotion", n.says(1, "deployment", "promote", id), "healthy")
		n.approve("manual-b")
		n.expectContains("the verdict", n.runJob(0, release("manual", "b", 2, "canary = 1")), "job promote")
		n.restartAgent()
		expectEqual(n, "the copies before the promotion", n.copies("manual"), "a-0 a-1 b-0")
		n.holdfast("deployment", "promote", id)
		expectPromoted(n, "manual")
	})
	n.step("promoted by itself", func(n *node) {
		beginWithCanary(n, "auto", "auto_promote = true")
		n.approve("auto-b")
		expectPromoted(n, "auto")
	})
	n.step("rejected", func(n *node) {
		beginWithCanary(n, "rejected", "auto_revert = true")
		n.holdfast("deployment", "fail", n.deployment("rejected", 1).ID)
		n.awaitCopies("rejected", "a-0 a-1")
		n.expectStory("rejected-a-0", "start")
		n.expectStory("rejected-a-1", "start")
		n.expectStory("rejected-b-0", "start SIGINT exit")
	})
}

func TestUpdateThatNeverTurnsHealthy(t *testing.T) {
	t.Parallel()
	// Only the bad version has short deadlines, so that a busy host cannot fail a good one.
	const hasty = `healthy_deadline = "3s"`

	t.Run("reverts", func(t *testing.T) {
		n := newNode(t)
		n.deployFirst("web", 3, "auto_revert = true", "max_parallel = 2")
		bad := release("web", "b", 3, hasty, "auto_revert = true", "max_parallel = 2")
		bad.Command = witnessAfter("setsid --fork /usr/local/bin/witness web-b-child$NOMAD_ALLOC_INDEX stubborn", "web-b-${NOMAD_ALLOC_INDEX}")
		wait := n.inBackground("sh", "-c", `holdfast job run "$1" >/run/said 2>&1; test $? = 1 || { cat /run/said; false; }`, "sh", n.jobFile(bad.hcl()))
		n.awaitNote("web-b-0", "start", 1)
		n.crashAgent()
		wait()
		n.expectContains("the verdict", n.read("/run/said"), "rolling back to job version 0", "the rollback is healthy", `check "approved"`)
		expectEqual(n, "the copies", n.copies("web"), "a-0 a-1 a-2")
		n.expectStory("web-a-2", "start")
		n.expectStory("web-b-2", "")
		eventuallyEqual(n, "the processes in scopes", func() int { return len(n.taskProcesses()) }, 3)
	})
	t.Run("fails at its progress deadline", func(t *testing.T) {
		const progressDeadline = 4 * time.Second
		n := newNode(t)
		n.deployFirst("web", 2)
		// While a reschedule is ahead there is hope, and only the deadline ends that.
		bad := release("web", "b", 2, hasty, fmt.Sprintf("progress_deadline = %q", progressDeadline))
		bad.Command, bad.InGroup = witness("web-b", "exit=3"), bad.InGroup+noRestart+block("reschedule", `delay = "1h"`)
		submitted := time.Now()
		n.expectContains("the verdict", n.runJob(1, bad), "progress deadline")
		n.expectNotBefore("the failure", time.Now(), submitted.Add(progressDeadline))
		n.crashAgent()
		n.settle()
		n.says(1, "deployment", "status", "-monitor", n.deployment("web", 1).ID)
		n.expectStory("web-a-1", "start")

		n.holdfast("job", "revert", "web", "0")
		expectEqual(n, "the copies", n.copies("web"), "a-0 a-1")
		n.expectStory("web-a-1", "start")
	})
	t.Run("reverts when it crashes", func(t *testing.T) {
		n := newNode(t)
		n.deployFirst("web", 2, "auto_revert = true")
		bad := release("web", "b", 2, "auto_revert = true")
		bad.Command, bad.InGroup = witness("web-b", "exit=3"), bad.InGroup+noRetry
		n.expectContains("the verdict", n.runJob(1, bad), "unhealthy allocations", "exited with code 3", "the rollback is healthy")
		expectEqual(n, "the copies", n.copies("web"), "a-0 a-1")
		n.expectStory("web-a-1", "start")
		n.expectStory("web-b", "start exit")
	})
}
