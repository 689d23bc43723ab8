package boltstore

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/store"
)

// spoilable is a store whose disk a test can spoil.
type spoilable struct {
	*Store
	t          *testing.T
	path, note string
}

func openSpoilable(t *testing.T, path, note string) spoilable {
	s, _, err := OpenHolding(path, note)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return spoilable{s, t, path, note}
}

// spoil makes every write fail, by leaving bbolt a descriptor that can only read.
func (s spoilable) spoil() (mend func()) {
	links, err := filepath.Glob("/proc/self/fd/*")
	must(s.t, err)
	for fd := range len(links) + 64 {
		var open, named unix.Stat_t
		if unix.Fstat(fd, &open) != nil || unix.Stat(s.path, &named) != nil || open.Ino != named.Ino || open.Dev != named.Dev {
			continue
		}
		must(s.t, unix.Flock(fd, unix.LOCK_UN))
		swap := func(flag int) {
			file, err := os.OpenFile(s.path, flag, 0)
			must(s.t, err)
			must(s.t, errors.Join(unix.Dup3(int(file.Fd()), fd, unix.O_CLOEXEC), file.Close()))
		}
		swap(os.O_RDONLY)
		return func() { swap(os.O_RDWR) }
	}
	s.t.Fatal("the store's file is not open")
	return nil
}

func (s spoilable) hold(key string) uint64 {
	revision, err := s.Apply(store.OrHold(s.t.Context()), put(key, []byte(key)))
	must(s.t, err)
	if !s.Held().Covers(revision) {
		s.t.Errorf("revision %d is called durable", revision)
	}
	return revision
}

func (s spoilable) expect(revision uint64, keys ...string) {
	s.t.Helper()
	entries, at, err := s.Snapshot(s.t.Context(), "")
	must(s.t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Key)
	}
	if at != revision || !reflect.DeepEqual(got, keys) {
		s.t.Errorf("got %q at revision %d, want %q at %d", got, at, keys, revision)
	}
}

func TestHeldBatchesTakeEffectAndAreStoredUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSpoilable(t, newPath(t), newPath(t))
		durable := mustApply(t, s.Store, put("a", nil))
		mend := s.spoil()
		first, last := s.hold("b"), s.hold("c")
		if _, err := s.Apply(t.Context(), put("refused", nil)); !errors.Is(err, store.ErrUnwritable) {
			t.Errorf("an ordinary batch: got %v", err)
		}
		stale := store.Batch{If: []store.Condition{{Key: "b"}}, Writes: put("b", nil).Writes}
		if _, err := s.Apply(store.OrHold(t.Context()), stale); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a batch that overlooks a held one: got %v", err)
		}
		s.expect(last, "a", "b", "c")
		if commit, err := firstCommit(t, s.Store, durable); err != nil || commit.Revision != first {
			t.Errorf("the watch gave %+v, %v", commit, err)
		}
		if past, err := s.History(t.Context(), 0); err != nil || len(past.Commits) != 3 || s.Held().Covers(durable) {
			t.Errorf("the history is %+v, %v, with %+v held", past, err, s.Held())
		}

		mend()
		time.Sleep(2 * retryDelay)
		if _, err := os.Stat(s.note); s.Held().Cause != nil || err == nil {
			t.Errorf("%+v is still held, or its note is still there", s.Held())
		}
		must(t, s.Close())
		openSpoilable(t, s.path, "").expect(last, "a", "b", "c")
	})
}

func TestHeldBatchesOutliveTheProcess(t *testing.T) {
	s := openSpoilable(t, newPath(t), newPath(t))
	durable := mustApply(t, s.Store, put("a", nil))
	s.spoil()
	s.hold("b")
	last := s.hold("c")
	must(t, s.Close())
	file, err := os.ReadFile(s.path)
	must(t, err)
	note, err := os.ReadFile(s.note)
	must(t, err)
	reopen := func(note []byte) spoilable {
		path, notePath := newPath(t), newPath(t)
		must(t, errors.Join(os.WriteFile(path, file, fileMode), os.WriteFile(notePath, note, fileMode)))
		return openSpoilable(t, path, notePath)
	}
	reopen(note).expect(last, "a", "b", "c")
	reopen(note[:len(note)-1]).expect(last-1, "a", "b")

	// Such as by a release that knows of no note.
	overtaken := reopen(nil)
	overtaken.expect(durable, "a")
	later := mustApply(t, overtaken.Store, put("other", nil))
	must(t, overtaken.Close())
	openSpoilable(t, overtaken.path, s.note).expect(later, "a", "other")
}
