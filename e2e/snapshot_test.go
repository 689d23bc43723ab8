package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"holdfast/e2e/testbed"
	"holdfast/internal/wire"
)

const snapshotFile = "/root/jobs.snap"

// restoreSnapshot returns what was done about each job that is no child.
func (n *node) restoreSnapshot(flags ...string) string {
	n.t.Helper()
	args := append(append([]string{"operator", "snapshot", "restore", "-json"}, flags...), snapshotFile)
	var actions []string
	for _, job := range decode[wire.Restoration](n, n.holdfast(args...)).Jobs {
		if job.ParentID == "" {
			actions = append(actions, job.ID+" "+string(job.Action))
		}
	}
	return strings.Join(actions, ", ")
}

func TestSnapshots(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	n.launch(job{ID: "purged"})
	for _, id := range []string{"done", "late", "gone"} {
		n.launch(job{ID: id, Type: "batch"})
	}
	n.finish("done", 0)
	n.awaitOutcome("done", "succeeded")
	n.submit(job{ID: "tick", Type: "batch", Command: []string{"/bin/true"}, InJob: `periodic { crons = ["*/2 * * * * * *"] }`})
	n.holdfast("token", "create", "ci")
	n.write(snapshotFile, "an older file")
	n.sh(`chmod 644 "$1"`, snapshotFile)
	n.holdfast("operator", "snapshot", "save", snapshotFile)
	expectEqual(n, "the file's mode", n.must("stat", "--format=%a", snapshotFile), "600")
	n.stopAgent()
	n.must("cp", storeFile, "/root/older.db")
	n.startAgent()

	n.step("under running tasks", func(n *node) {
		for _, id := range []string{"late", "gone"} {
			n.finish(id, 0)
			n.awaitOutcome(id, "succeeded")
		}
		n.holdfast("job", "stop", "-purge", "purged", "gone")
		n.holdfast("token", "revoke", "ci")
		n.holdfast("system", "gc")
		added := n.launch(job{ID: "added"})
		n.submit(job{ID: "web", InTask: `kill_timeout = "9s"`})

		n.sh(`head -c -9 "$1" >"$1.cut"`, snapshotFile)
		n.expectContains("the refusal", n.mustFail(1, "holdfast", "operator", "snapshot", "restore", snapshotFile+".cut"), "cut short")
		const want = "added kept, done unchanged, gone held, late unchanged, purged restored, tick unchanged, web reverted"
		expectEqual(n, "the dry run", n.restoreSnapshot("-dry-run"), want)
		expectEqual(n, "the restore", n.restoreSnapshot(), want)
		n.awaitStory("purged", "start SIGINT exit start")
		n.awaitOutcome("gone", "stopped")
		n.eventually("the scheduler", func() bool { return n.jobDetail("web").Settled })
		n.expectUndisturbed(web, added)
		for _, id := range []string{"done", "late", "gone"} {
			expectEqual(n, "the starts of "+id, strings.Count(n.story(id), "start"), 1)
		}
		expectEqual(n, "the tokens", n.holdfast("token", "list", "-json"), "[]")
		n.expectContains("the events", n.holdfast("events", "web"), "version 2: restore from a snapshot ordered by uid 0")
	})

	n.step("an older store put back by hand", func(n *node) {
		n.stopAgent()
		n.must("cp", "/root/older.db", storeFile)
		n.startAgent()
		for _, id := range []string{"late", "gone"} {
			n.awaitOutcome(id, "stopped")
			expectEqual(n, "the starts of "+id, strings.Count(n.story(id), "start"), 1)
			n.expectContains("the allocation of "+id, n.allocs(id)[0].ClientDescription, "its outcome is unknown")
		}
		n.expectUndisturbed(web)
	})

	n.step("onto a fresh node", func(n *node) {
		file, err := base64.StdEncoding.DecodeString(n.must("base64", snapshotFile))
		must(n.t, err)
		fresh := startNode(n.t, testbed.Options{})
		fresh.install()
		must(n.t, fresh.WriteFile(n.t.Context(), snapshotFile, file, 0o600))
		expectEqual(fresh, "the restore", fresh.restoreSnapshot(), "done restored, gone restored, late restored, purged restored, tick restored, web restored")
		fresh.awaitStory("web", "start")
		fresh.awaitStory("late", "start")
		fresh.awaitOutcome("done", "succeeded")
		fresh.expectStory("done", "")
		fresh.eventually("a periodic run", func() bool { return strings.Contains(fresh.holdfast("events", "tick"), "Ended") })
		fresh.expectContains("the tokens", fresh.holdfast("token", "list"), "ci")
	})

	n.step("Nomad's CLI", func(n *node) {
		n.installNomad()
		n.nomad(0, "operator", "snapshot", "save", "/root/nomad.snap")
		n.holdfast("job", "stop", "-purge", "added")
		n.nomad(0, "operator", "snapshot", "restore", "/root/nomad.snap")
		n.awaitStory("added", "start SIGINT exit start")
		n.expectUndisturbed(web)
	})
}
