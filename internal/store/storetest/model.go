package storetest

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"holdfast/internal/store"
)

// model is the contract, written as plainly as possible.
type model struct {
	revision uint64
	entries  map[string]store.Entry
	commits  []store.Commit
}

func (m *model) apply(b store.Batch) (uint64, error) {
	for _, c := range b.If {
		if m.entries[c.Key].ModRevision != c.ModRevision {
			return 0, store.ErrConflict
		}
	}
	commit := store.Commit{Revision: m.revision + 1}
	for _, w := range b.Writes {
		old, exists := m.entries[w.Key]
		entry := store.Entry{Key: w.Key, ModRevision: commit.Revision}
		switch {
		case w.Delete && !exists:
			continue
		case w.Delete:
			delete(m.entries, w.Key)
		default:
			entry.Value, entry.CreateRevision = append([]byte(nil), w.Value...), commit.Revision
			if exists {
				entry.CreateRevision = old.CreateRevision
			}
			m.entries[w.Key] = entry
		}
		commit.Changes = append(commit.Changes, store.Change{Entry: entry, Deleted: w.Delete})
	}
	if len(commit.Changes) > 0 {
		m.revision++
		m.commits = append(m.commits, commit)
	}
	return m.revision, nil
}

func (m *model) snapshot(prefix string) []store.Entry {
	var entries []store.Entry
	for _, key := range slices.Sorted(maps.Keys(m.entries)) {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, m.entries[key])
		}
	}
	return entries
}

func (m *model) watch(prefix string, after uint64) []store.Commit {
	var commits []store.Commit
	for _, c := range m.commits {
		c.Changes = slices.DeleteFunc(slices.Clone(c.Changes), func(change store.Change) bool {
			return !strings.HasPrefix(change.Key, prefix)
		})
		if c.Revision > after && len(c.Changes) > 0 {
			commits = append(commits, c)
		}
	}
	return commits
}

func (m *model) history(after uint64) store.Past {
	past := store.Past{Since: max(after, 1), Commits: m.watch("", after)}
	before := map[string]store.Change{}
	for _, c := range slices.Backward(m.commits) {
		for _, change := range c.Changes {
			if c.Revision > after {
				before[change.Key] = store.Change{Entry: store.Entry{Key: change.Key}, Deleted: true}
			} else if known, changed := before[change.Key]; changed && known.ModRevision == 0 {
				before[change.Key] = change
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		change := before[key]
		if change.Deleted {
			change.ModRevision = 0
		}
		past.Before = append(past.Before, change)
	}
	return past
}

var (
	keys     = rapid.SampledFrom([]string{"a", "a/", "a/1", "a/2", "a0", "b/1", "b\x00", "\xff", "\xff\xff"})
	prefixes = rapid.SampledFrom([]string{"", "a", "a/", "a/1", "b", "c", "\xff"})
)

func (m *model) drawBatch(t *rapid.T) store.Batch {
	var b store.Batch
	for _, key := range rapid.SliceOfN(keys, 0, 2).Draw(t, "conditions") {
		current := m.entries[key].ModRevision
		revision := rapid.SampledFrom([]uint64{current, current, current, 0, m.revision}).Draw(t, "revision")
		b.If = append(b.If, store.Condition{Key: key, ModRevision: revision})
	}
	for _, key := range rapid.SliceOfNDistinct(keys, 0, 4, rapid.ID).Draw(t, "writes") {
		w := store.Write{Key: key, Delete: rapid.Bool().Draw(t, "delete")}
		if !w.Delete {
			w.Value = rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "value")
		}
		b.Writes = append(b.Writes, w)
	}
	return b
}

func testModel(outer *testing.T, open func(*testing.T) store.Store) {
	rapid.Check(outer, func(t *rapid.T) {
		s := open(outer)
		defer mustClose(t, s)
		m := &model{revision: 1, entries: map[string]store.Entry{}}
		t.Repeat(map[string]func(*rapid.T){
			"apply": func(t *rapid.T) {
				b := m.drawBatch(t)
				want, wantErr := m.apply(b)
				if got, err := s.Apply(t.Context(), b); got != want || !errors.Is(err, wantErr) {
					t.Fatalf("Apply = %d, %v; want %d, %v", got, err, want, wantErr)
				}
			},
			"snapshot": func(t *rapid.T) {
				prefix := prefixes.Draw(t, "prefix")
				entries, revision, err := s.Snapshot(t.Context(), prefix)
				if err != nil || revision != m.revision {
					t.Fatalf("Snapshot: revision %d, %v; want revision %d", revision, err, m.revision)
				}
				mustEqual(t, "Snapshot", m.snapshot(prefix), entries)
			},
			"history": func(t *rapid.T) {
				after := rapid.Uint64Range(0, m.revision).Draw(t, "after")
				past, err := s.History(t.Context(), after)
				if err != nil {
					t.Fatalf("History: %v", err)
				}
				mustEqual(t, "History", m.history(after), past)
			},
			"watch": func(t *rapid.T) {
				prefix, after := prefixes.Draw(t, "prefix"), rapid.Uint64Range(0, m.revision).Draw(t, "after")
				if want := m.watch(prefix, after); len(want) > 0 {
					mustEqual(t, "Watch", want, collect(t, s, prefix, after, len(want)))
				}
			},
		})
	})
}
