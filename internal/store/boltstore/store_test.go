package boltstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	bolt "go.etcd.io/bbolt"

	"holdfast/internal/store"
	"holdfast/internal/store/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "state.db") }

func mustOpen(t testing.TB, path string) (*Store, Opened) {
	t.Helper()
	s, opened, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, opened
}

func put(key string, value []byte) store.Batch {
	return store.Batch{Writes: []store.Write{{Key: key, Value: value}}}
}

func mustApply(t testing.TB, s *Store, b store.Batch) uint64 {
	t.Helper()
	revision, err := s.Apply(t.Context(), b)
	must(t, err)
	return revision
}

func firstCommit(t *testing.T, s *Store, after uint64) (store.Commit, error) {
	for commit, err := range s.Watch(t.Context(), "", after) {
		return commit, err
	}
	return store.Commit{}, errors.New("the watch yielded nothing")
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, _ := mustOpen(t, newPath(t))
		return s
	})
}

func TestWaitingBatchesShareACommitAndConflictAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := mustOpen(t, newPath(t))
		transaction := func() (id int) {
			must(t, s.db.View(func(tx *bolt.Tx) error { id = tx.ID(); return nil }))
			return id
		}
		before := transaction()

		// Park the writer, and let a queue form before another takes over.
		synctest.Wait()
		s.closing <- struct{}{}
		<-s.writerDone
		s.writerDone = make(chan struct{})
		const keys = 10
		var conflicts atomic.Int32
		var wg sync.WaitGroup
		for i := range 2 * keys {
			wg.Go(func() {
				b := put(fmt.Sprint(i%keys), nil)
				b.If = []store.Condition{{Key: b.Writes[0].Key}}
				if _, err := s.Apply(t.Context(), b); errors.Is(err, store.ErrConflict) {
					conflicts.Add(1)
				}
			})
		}
		synctest.Wait()
		go s.writeUntilClosed()
		wg.Wait()

		entries, revision, err := s.Snapshot(t.Context(), "")
		must(t, err)
		if len(entries) != keys || revision != 1+keys || conflicts.Load() != keys {
			t.Errorf("%d entries at revision %d after %d conflicts", len(entries), revision, conflicts.Load())
		}
		if used := transaction() - before; used != 1 {
			t.Errorf("the batches took %d transactions", used)
		}
	})
}

func TestAStalledWatchIsCompactedAndBlocksNoWriter(t *testing.T) {
	s, _ := mustOpen(t, newPath(t))
	latest := mustApply(t, s, put("k", nil))
	var ended error
	for _, ended = range s.Watch(t.Context(), "", 1) {
		for i := 0; ended == nil && i < 5; i++ {
			latest = mustApply(t, s, put("k", make([]byte, historyBytes/4)))
		}
	}
	if !errors.Is(ended, store.ErrCompacted) {
		t.Errorf("the watch ended with %v", ended)
	}
	if commit, err := firstCommit(t, s, latest-3); commit.Revision != latest-2 {
		t.Errorf("recent history is gone: %v", err)
	}
}

func TestHistoryStartsAtOpen(t *testing.T) {
	path := newPath(t)
	s, _ := mustOpen(t, path)
	before := mustApply(t, s, put("k", nil))
	must(t, s.Close())

	s, _ = mustOpen(t, path)
	mustApply(t, s, put("k", nil))
	if _, err := firstCommit(t, s, before-1); !errors.Is(err, store.ErrCompacted) {
		t.Errorf("a watch from before Open: %v", err)
	}
	if commit, err := firstCommit(t, s, before); commit.Revision != before+1 {
		t.Errorf("a watch from Open: %v, %v", commit, err)
	}
}

func TestAFailedCommitLeavesTheStoreUsable(t *testing.T) {
	s, _ := mustOpen(t, newPath(t))
	s.db.MaxSize = 1 << 18
	if _, err := s.Apply(t.Context(), put("big", make([]byte, 1<<19))); err == nil {
		t.Fatal("a write beyond the file's limit succeeded")
	}
	mustApply(t, s, put("small", nil))
	if commit, err := firstCommit(t, s, 1); commit.Revision != 2 || commit.Changes[0].Key != "small" {
		t.Errorf("the first commit is %v, %v", commit, err)
	}
}

func BenchmarkBurstOf200(b *testing.B) {
	s, _ := mustOpen(b, newPath(b))
	for b.Loop() {
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				if _, err := s.Apply(b.Context(), put(fmt.Sprint(i), make([]byte, 1024))); err != nil {
					b.Error(err)
				}
			})
		}
		wg.Wait()
	}
}
