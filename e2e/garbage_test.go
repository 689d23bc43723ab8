package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast/internal/wire"
)

// awaitAllocFolders waits until just those allocations are on the disk and in the list.
func (n *node) awaitAllocFolders(ids ...string) {
	n.t.Helper()
	want := strings.Join(slices.Sorted(slices.Values(ids)), "\n")
	eventuallyEqual(n, "the allocations' folders", func() string { return n.sh(`LC_ALL=C ls "$1/alloc"`, dataDir) }, want)
	eventuallyEqual(n, "the listed allocations", func() int { return len(decode[[]wire.AllocationStub](n, n.holdfast("alloc", "status", "-json"))) }, len(ids))
}

func (n *node) runToItsEnd(name string) (allocID string) {
	n.t.Helper()
	n.submit(job{ID: name, Type: "batch", Command: witness(name, "exit=0")})
	n.holdfast("job", "wait", name)
	return n.allocs(name)[0].ID
}

func TestGarbageGoesByCount(t *testing.T) {
	n := newNodeOutOfTurn(t)
	n.configure(block("client", "gc_max_allocs = 2", "gc_disk_usage_threshold = 100"))
	web := n.launch(job{ID: "web"})
	var ended []string
	for i := range 4 {
		ended = append(ended, n.runToItsEnd(fmt.Sprint("work-", i)))
	}
	n.crashAgent()
	n.awaitAllocFolders(web.AllocID, ended[2], ended[3])
	expectEqual(n, "the logs that were kept", n.holdfast("alloc", "logs", ended[3]), "start\nexit")

	n.holdfast("system", "gc")
	n.awaitAllocFolders(web.AllocID)
	n.expectUndisturbed(web)
	n.expectStory("work-0", "start exit")
}

func TestGarbageGoesByAge(t *testing.T) {
	const age = 12 * time.Second // past the first collection
	n := newNodeOutOfTurn(t)
	n.configure(block("client", "gc_disk_usage_threshold = 100") + block("server", fmt.Sprintf("job_gc_threshold = %q", age)))
	web := n.launch(job{ID: "web"})
	n.launch(job{ID: "retired"})
	n.holdfast("job", "stop", "retired")
	ended := n.runToItsEnd("work")
	n.crashAgent()

	n.eventually("the old allocation to go", func() bool { return !n.exists(allocDir(ended)) })
	n.expectNotBefore("its removal", time.Now(), n.lastNote("work", "exit").At.Add(age))
	n.awaitAllocFolders(web.AllocID)
	eventuallyEqual(n, "the jobs", n.jobIDs, []string{"web", "work"})
	n.expectUndisturbed(web)
	n.expectStory("work", "start exit")
}

func TestOnlyTheLatestEventsAreKept(t *testing.T) {
	n := newNode(t)
	n.submit(job{ID: "crasher", Type: "batch", Command: shell("exit 1"),
		InGroup: block("restart", "attempts = 8", `delay = "0s"`) + block("reschedule", "attempts = 0")})
	n.says(1, "job", "wait", "crasher")
	events := n.allocs("crasher")[0].TaskStates[mainTask].Events
	expectEqual(n, "the events", len(events), 10)
	expectEqual(n, "the last event", events[len(events)-1].Type, "Not Restarting")
	expectEqual(n, "the starts in the journal", strings.Count(n.journal("HOLDFAST_JOB=crasher"), "started as PID"), 9)
}

func TestCleanupHoldsUpNoOtherWork(t *testing.T) {
	const finished = 100
	n := newNode(t)
	n.configure(block("client", "gc_disk_usage_threshold = 100"))
	slow := n.launch(stubbornJob("slow", time.Hour))
	file := n.jobFile(job{ID: "done-NUMBER", Type: "batch", Command: []string{"/bin/true"}, InGroup: `shutdown_delay = "60s"`, InTask: `shutdown_delay = "60s"`}.hcl())
	n.sh(`for i in $(seq "$2"); do sed "s/NUMBER/$i/" "$1" | holdfast job run -detach -; done`, file, fmt.Sprint(finished))
	eventuallyEqual(n, "the tasks that have not ended", func() int { return len(n.ps().Tasks) }, 1)
	n.holdfast("job", "stop", "-purge", "-detach", "slow")
	n.awaitStory("slow", "start SIGINT")

	wait := n.inBackground("holdfast", "system", "gc")
	promptly := func(what string, act func() time.Time) {
		t.Helper()
		ordered := time.Now()
		n.expectWithin(what, act(), ordered, ordered.Add(time.Second+slack))
	}
	web := job{ID: "web"}
	promptly("the start", func() time.Time { n.submit(web); return n.awaitNote("web", "start", 1).At })
	promptly("the status", func() time.Time { n.holdfast("job", "status", "web"); return time.Now() })
	web.InTask = `env { RELEASE = "2" }`
	promptly("the update", func() time.Time { n.submit(web); return n.awaitNote("web", "start", 2).At })
	promptly("the stop", func() time.Time { n.holdfast("job", "stop", "web"); return time.Now() })
	wait()

	n.holdfast("system", "gc")
	eventuallyEqual(n, "the allocations' folders", func() string { return n.must("ls", dataDir+"/alloc") }, slow.AllocID)
	expectEqual(n, "the slow task lives", n.alive(slow.PID), true)
}
