package hostile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"holdfast/e2e/torture/site"
	"holdfast/internal/promises"
)

// On smallDisk no collection of garbage makes room behind a test's back.
const smallDisk = "mkdir -p " + dataDir + "; mount -t tmpfs -o size=16m,mode=711 small " + dataDir + `
mkdir -p /etc/holdfast; echo 'client { gc_disk_usage_threshold = 100 }' >/etc/holdfast/test.hcl`

func TestReadOnlyDisk(t *testing.T) {
	t.Parallel()
	n := start(t, false, smallDisk)
	n.step("read-only", func(n node) {
		n.outlastDisk("ro", fault{
			begin: func() { n.sh(`mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"`, dataDir) },
			end:   func() { n.sh(`mount -o remount,bind,rw "$1"`, dataDir) },
			cause: "read-only file system",
		})
	})
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	n := start(t, false, smallDisk)
	n.step("full", func(n node) {
		const size = 3_000_000
		n.launch(n.gated("printer", fmt.Sprintf("head -c %d /dev/zero", size)))
		n.withstand("full", fault{
			begin: func() {
				n.fillDisk()
				n.release("printer")
				n.awaitOutcome("printer", "succeeded")
				n.expectAllAccountedFor("printer", size)
				n.killAgent()
				n.sh("systemctl restart holdfast")
			},
			end:   func() { n.sh(`rm "$1/filler"`, dataDir) },
			cause: "no space left",
		})
	})

	// The store's file has a few free pages, in which a small order may fit. This drain does not.
	n.fillDisk()
	n.Observe(promises.Interrupted{})
	said := n.sh(`holdfast node drain -self -enable -timeout 100s -meta "a=$1" -meta "b=$1" -meta "c=$1" -meta "d=$1" 2>&1`, strings.Repeat("x", 120_000))
	n.expectContains(said, "not durable", "no space left")
	n.killAgent()
	n.expectContains(n.warnings(), "not durable")
	n.sh(`rm "$1/filler"`, dataDir)
	n.await("the warnings", "", n.warnings)
	n.awaitStory("steady", "start signal exit")
	n.sh("holdfast node drain -self -disable")
	n.awaitStory("steady", "start signal exit start")
	n.must(n.Settle(t.Context()))
}

func (n node) fillDisk() {
	n.expectContains(n.sh(`! dd if=/dev/zero of="$1/filler" bs=4k 2>&1`, dataDir), "No space left")
}

func (n node) expectAllAccountedFor(job string, written int) {
	alloc := n.alloc(job)
	kept, err := strconv.Atoi(n.sh(`cat "$1/alloc/$2/alloc/logs/"*.stdout.* | wc -c`, dataDir, alloc.ID))
	n.must(err)
	dropped := 0
	for _, match := range regexp.MustCompile(`(\d+) bytes of output could not`).FindAllStringSubmatch(n.sh(`holdfast alloc status "$1"`, alloc.ID), -1) {
		count, _ := strconv.Atoi(match[1])
		dropped += count
	}
	if dropped == 0 || kept+dropped != written {
		n.t.Errorf("of %d bytes, %d are in the logs and %d are called dropped", written, kept, dropped)
	}
}

// outlastDisk is withstand for a disk that takes no write, with each kind of stop, and agents that start meanwhile.
func (n node) outlastDisk(name string, f fault) {
	stopped, replaced := name+"-stopped", name+"-replaced"
	n.launch(site.Job{ID: stopped}, site.Job{ID: replaced})
	n.withstand(name, fault{cause: f.cause, begin: func() {
		n.Observe(promises.Began{Fault: promises.StoreDown})
		f.begin()
		n.expectContains(n.stop(stopped), "not durable", f.cause, "has stopped")
		n.killAgent()
	}, end: func() {
		n.Observe(promises.Interrupted{Job: replaced})
		n.expectContains(n.sh(`holdfast alloc stop -timeout 100s "$1" 2>&1`, n.alloc(replaced).ID), "not durable", "has stopped")
		n.sh("systemctl restart holdfast")
		n.expectContains(n.sh(`holdfast job status "$1" 2>&1`, stopped), "the stop is not durable", "dead")
		n.expectContains(n.warnings(), "not durable", f.cause)
		n.awaitStory(replaced, "start signal exit")
		f.end()
		n.Observe(promises.Ended{Fault: promises.StoreDown})
	}})
	n.awaitStory(replaced, "start signal exit start")

	// It is on the disk now, and not just in the note under /run.
	n.sh("test ! -e /run/holdfast/held-writes")
	n.killAgent()
	n.awaitOutcome(stopped, "stopped")
	n.awaitStory(stopped, "start signal exit")
}

func TestScarceDescriptorsAndAFlood(t *testing.T) {
	t.Parallel()
	n := start(t, false, "")
	for _, unit := range []string{"holdfast", "holdfast-keeper"} {
		n.step("no descriptors for "+unit, func(n node) {
			pid := n.pidOf(unit)
			// The limit is on a descriptor's number, so those that the process closes above it are of no use to it.
			const exhaust = `fd=0; while [ -e "/proc/$1/fd/$fd" ] && [ "$fd" -lt "$2" ]; do fd=$((fd+1)); done; prlimit --pid "$1" --nofile="$fd":`
			most := map[string]string{"holdfast": "65536", "holdfast-keeper": "3"}[unit]
			before := n.sh(`prlimit --pid "$1" --nofile --noheadings --output SOFT`, pid)
			f := fault{begin: func() { n.sh(exhaust, pid, most) }, end: func() { n.sh(`prlimit --pid "$1" --nofile="$2":`, pid, before) }}
			if unit == "holdfast-keeper" {
				f.cause = "too many open files"
			} else {
				f.either = true
			}
			n.withstand(unit, f)
			n.await("the PID of "+unit, pid, func() string { return n.pidOf(unit) })
		})
	}
	n.step("a flood of output", func(n node) {
		n.withstand("flood", fault{begin: func() {
			n.launch(site.Job{ID: "flood", Body: "yes & wait", Edit: func(job *api.Job) {
				job.TaskGroups[0].Tasks[0].LogConfig = &api.LogConfig{MaxFiles: new(2), MaxFileSizeMB: new(1)}
			}})
			n.awaitSaying("rotated", `ls "$1/alloc/$2/alloc/logs" | grep -q 'stdout\...' && echo rotated || true`, dataDir, n.alloc("flood").ID)
		}, end: func() {
			n.stop("flood")
			size, err := strconv.Atoi(n.sh(`cat "$1/alloc/$2/alloc/logs/"*.stdout.* | wc -c`, dataDir, n.alloc("flood").ID))
			if n.must(err); size > 2<<20 {
				n.t.Errorf("the logs take %d bytes, and may take 2 MiB", size)
			}
		}})
	})
}
