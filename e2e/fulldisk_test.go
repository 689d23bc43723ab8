package e2e

import (
	"strconv"
	"strings"
	"testing"

	"holdfast/e2e/testbed"
)

// newNodeWithSmallDisk is newNode with the data folder on a file system of its own.
func newNodeWithSmallDisk(t *testing.T) *node {
	t.Helper()
	n := newBareNode(t, testbed.Options{})
	n.sh(`mkdir -p "$1"; mount -t tmpfs -o size=16m,mode=711 small "$1"`, dataDir)
	n.install()
	return n
}

func TestFullDiskHidesAndDoublesNothing(t *testing.T) {
	const filler = dataDir + "/filler"
	n := newNodeWithSmallDisk(t)
	n.must("mkfifo", "/run/orders")
	web := n.launch(job{ID: "web"})
	n.launch(job{ID: "work", Type: "batch"})
	printer := n.launch(job{ID: "printer", Command: witnessAfter(`while :; do seq $(cat /run/orders); echo >>/run/printed; done &`, "printer")})
	printed := 0
	printNumbers := func(n *node, first, last int) {
		n.sh(`echo "$1 $2" >/run/orders`, strconv.Itoa(first), strconv.Itoa(last))
		printed++
		eventuallyEqual(n, "the task to finish printing", func() string { return n.sh("cat /run/printed | wc -l") }, strconv.Itoa(printed))
	}
	n.expectContains("filling the disk", n.mustFail(1, "dd", "if=/dev/zero", "of="+filler, "bs=4k"), "No space left")

	n.step("tasks never block", func(n *node) { printNumbers(n, 1, 200_000) })
	n.step("a new agent finds them", func(n *node) {
		n.restartAgent()
		n.expectUndisturbed(web, printer)
		n.crashAgent()
		n.expectUndisturbed(web, printer)
		expectEqual(n, "the jobs", n.jobIDs(), []string{"printer", "web", "work"})
	})
	n.step("a submit is refused", func(n *node) {
		n.expectContains("the refusal", strings.ToLower(n.says(1, "job", "run", "-timeout", "10s", n.jobFile(job{ID: "late"}.hcl()))), "no space left")
		n.expectStory("late", "")
		expectEqual(n, "the jobs", n.jobIDs(), []string{"printer", "web", "work"})
	})
	n.step("with room again", func(n *node) {
		n.finish("work", 0)
		n.awaitStory("work", "start exit")
		n.must("rm", filler)
		printNumbers(n, 300_000, 300_001)
		n.eventually("the new lines", func() bool { return strings.HasSuffix(n.holdfast("alloc", "logs", printer.AllocID), "300000\n300001") })
		n.awaitSaying("Logs Dropped", "alloc", "status", printer.AllocID)
		n.launch(job{ID: "late"})
		n.restartAgent()
		n.expectUndisturbed(web, printer)
		n.holdfast("job", "wait", "work")
		n.expectStory("work", "start exit")
	})
}

func TestGarbageGoesWhenTheDiskFills(t *testing.T) {
	n := newNodeWithSmallDisk(t)
	n.configure(`client { gc_disk_usage_threshold = 50 }`)
	web := n.launch(job{ID: "web"})
	n.submit(job{ID: "noisy", Type: "batch", Command: shell("head -c 9M /dev/zero")})
	n.holdfast("job", "wait", "noisy")
	n.awaitAllocFolders(web.AllocID)
	n.expectContains("the journal", n.journal(), "gc_disk_usage_threshold")
	n.expectUndisturbed(web)
}
