package e2e

import (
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
