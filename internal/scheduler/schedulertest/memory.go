package schedulertest

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"holdfast/internal/store"
)

// memory is a store with no disk to wait for, and with all of its history.
type memory struct {
	mu      sync.Mutex
	entries map[string]store.Entry
	// commits[i] has revision i+2.
	commits []store.Commit
	changed chan struct{}
}

func newMemory() *memory {
	return &memory{entries: map[string]store.Entry{}, changed: make(chan struct{})}
}

func (m *memory) revision() uint64 { return uint64(len(m.commits)) + 1 }

func (m *memory) clone() *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &memory{entries: maps.Clone(m.entries), commits: slices.Clone(m.commits), changed: make(chan struct{})}
}

func (m *memory) Snapshot(_ context.Context, prefix string) ([]store.Entry, uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var entries []store.Entry
	for _, key := range slices.Sorted(maps.Keys(m.entries)) {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, m.entries[key])
		}
	}
	return entries, m.revision(), nil
}

func (m *memory) Apply(_ context.Context, batch store.Batch) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := batch.Validate(); err != nil {
		return 0, err
	} else if slices.ContainsFunc(batch.If, func(c store.Condition) bool { return m.entries[c.Key].ModRevision != c.ModRevision }) {
		return 0, store.ErrConflict
	}
	commit := store.Commit{Revision: m.revision() + 1}
	for _, write := range batch.Writes {
		entry, exists := m.entries[write.Key]
		if !exists {
			entry = store.Entry{Key: write.Key, CreateRevision: commit.Revision}
		}
		entry.Value, entry.ModRevision = write.Value, commit.Revision
		if m.entries[write.Key] = entry; write.Delete {
			delete(m.entries, write.Key)
		}
		commit.Changes = append(commit.Changes, store.Change{Entry: entry, Deleted: write.Delete})
	}
	m.commits = append(m.commits, commit)
	close(m.changed)
	m.changed = make(chan struct{})
	return commit.Revision, nil
}

// Watch ignores the prefix, since a State watches everything.
func (m *memory) Watch(ctx context.Context, _ string, after uint64) iter.Seq2[store.Commit, error] {
	return func(yield func(store.Commit, error) bool) {
		for {
			m.mu.Lock()
			commits, changed := m.commits[after-1:], m.changed
			m.mu.Unlock()
			for _, commit := range commits {
				if after++; !yield(commit, nil) {
					return
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
				yield(store.Commit{}, ctx.Err())
				return
			}
		}
	}
}

func (m *memory) Close() error { return nil }
