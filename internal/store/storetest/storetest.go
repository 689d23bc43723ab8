// Package storetest holds the tests that every [store.Store] must pass.
package storetest

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/store"
)

// watchTimeout bounds the wait for a commit that never arrives.
const watchTimeout = time.Minute

// Run tests the contract. Each call of open must return a new, empty store;
// Run closes it.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"an empty store is at revision 1":       testEmpty,
		"limits are exact":                      testLimits,
		"no memory is shared with callers":      testNoSharedMemory,
		"a watch sees every concurrent update":  testConcurrentUpdates,
		"a watch can start at a later revision": testWatchFromTheFuture,
		"an ended context ends every call":      testContext,
		"closing ends every call":               testClose,
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			defer mustClose(t, s)
			test(t, s)
		})
	}
	t.Run("it behaves like the model", func(t *testing.T) { testModel(t, open) })
}

func testEmpty(t *testing.T, s store.Store) {
	entries, revision, err := s.Snapshot(t.Context(), "")
	if len(entries) != 0 || revision != 1 || err != nil {
		t.Fatalf("Snapshot = %v, %d, %v; want nothing at revision 1", entries, revision, err)
	}
}

func testLimits(t *testing.T, s store.Store) {
	var overfull store.Batch
	for i := range store.MaxBatchKeys + 1 {
		overfull.If = append(overfull.If, store.Condition{Key: strconv.Itoa(i)})
		overfull.Writes = append(overfull.Writes, store.Write{Key: strconv.Itoa(i)})
	}
	for name, b := range map[string]store.Batch{
		"conditions": {If: overfull.If},
		"writes":     {Writes: overfull.Writes},
		"bytes":      put("k", strings.Repeat("x", store.MaxBatchBytes)),
		"key bytes":  put(strings.Repeat("k", 1<<16), ""),
	} {
		if _, err := s.Apply(t.Context(), b); !errors.Is(err, store.ErrTooLarge) {
			t.Errorf("too many %s: got %v, want ErrTooLarge", name, err)
		}
	}
	for name, b := range map[string]store.Batch{
		"an empty key":        put("", "x"),
		"a key written twice": {Writes: []store.Write{{Key: "k"}, {Key: "k", Delete: true}}},
	} {
		if _, err := s.Apply(t.Context(), b); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	testEmpty(t, s)

	mustApply(t, s, store.Batch{If: overfull.If[1:], Writes: overfull.Writes[1:]})
	mustApply(t, s, put("k", strings.Repeat("x", store.MaxBatchBytes-1)))
}

func testNoSharedMemory(t *testing.T, s store.Store) {
	b := put("k", "value")
	mustApply(t, s, b)
	clear(b.Writes[0].Value)
	for range 2 {
		entries, _, err := s.Snapshot(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		commit := collect(t, s, "", 1, 1)[0]
		for _, value := range [][]byte{entries[0].Value, commit.Changes[0].Value} {
			if string(value) != "value" {
				t.Fatalf("the value became %q", value)
			}
			clear(value)
		}
	}
}

func testConcurrentUpdates(t *testing.T, s store.Store) {
	const writers, each = 8, 10
	var wg sync.WaitGroup
	defer wg.Wait()
	for range writers {
		wg.Go(func() {
			for done := 0; done < each; {
				switch err := increment(t.Context(), s); {
				case err == nil:
					done++
				case !errors.Is(err, store.ErrConflict):
					t.Error(err)
					return
				}
			}
		})
	}
	for i, commit := range collect(t, s, "", 1, writers*each) {
		if count := len(commit.Changes[0].Value); commit.Revision != uint64(i+2) || count != i+1 {
			t.Fatalf("commit %d has revision %d and count %d", i, commit.Revision, count)
		}
	}
}

// increment makes the counter's value one byte longer.
func increment(ctx context.Context, s store.Store) error {
	entries, _, err := s.Snapshot(ctx, "counter")
	if err != nil {
		return err
	}
	var current store.Entry
	if len(entries) > 0 {
		current = entries[0]
	}
	b := put("counter", string(current.Value)+"x")
	b.If = []store.Condition{{Key: "counter", ModRevision: current.ModRevision}}
	_, err = s.Apply(ctx, b)
	return err
}

func testWatchFromTheFuture(t *testing.T, s store.Store) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for i := range 3 {
			if _, err := s.Apply(t.Context(), put("k", strconv.Itoa(i))); err != nil {
				t.Error(err)
			}
		}
	})
	if got := collect(t, s, "", 3, 1)[0].Revision; got != 4 {
		t.Errorf("the first commit after revision 3 is %d", got)
	}
}

func testContext(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	testEnding(ctx, t, s, cancel, context.Canceled)
}

func testClose(t *testing.T, s store.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), watchTimeout)
	defer cancel()
	testEnding(ctx, t, s, func() { mustClose(t, s) }, store.ErrClosed)
}

// testEnding checks that end stops a watch in progress, and later calls, with want.
func testEnding(ctx context.Context, t *testing.T, s store.Store, end func(), want error) {
	mustApply(t, s, put("k", "v"))
	next, stop := iter.Pull2(s.Watch(ctx, "", 1))
	defer stop()
	if _, err, _ := next(); err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(end)
	_, watchErr, _ := next()
	wg.Wait()
	if _, _, more := next(); more {
		t.Error("the watch went on after its error")
	}
	_, applyErr := s.Apply(ctx, put("k", "w"))
	_, _, snapshotErr := s.Snapshot(ctx, "")
	for call, err := range map[string]error{"Watch": watchErr, "Apply": applyErr, "Snapshot": snapshotErr} {
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", call, err, want)
		}
	}
}

// reporter is what [testing.T] and rapid's T have in common.
type reporter interface {
	Helper()
	Context() context.Context
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func put(key, value string) store.Batch {
	return store.Batch{Writes: []store.Write{{Key: key, Value: []byte(value)}}}
}

func mustApply(t reporter, s store.Store, b store.Batch) {
	t.Helper()
	if _, err := s.Apply(t.Context(), b); err != nil {
		t.Fatalf("Apply: %v", err)
	}
}

func mustClose(t reporter, s store.Store) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Errorf("Close: %v", err)
	}
}

func mustEqual[T any](t reporter, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// collect returns the first count commits of a watch.
func collect(t reporter, s store.Store, prefix string, after uint64, count int) []store.Commit {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), watchTimeout)
	defer cancel()
	var commits []store.Commit
	for commit, err := range s.Watch(ctx, prefix, after) {
		if err != nil {
			t.Fatalf("Watch, after %d of %d commits: %v", len(commits), count, err)
		}
		if commits = append(commits, commit); len(commits) == count {
			break
		}
	}
	return commits
}
