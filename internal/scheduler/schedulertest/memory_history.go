package schedulertest

import (
	"context"

	"holdfast/internal/store"
)

func (m *memory) History(_ context.Context, after uint64) (store.Past, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	past := store.Past{Since: min(max(after, 1), m.revision())}
	past.Commits = append(past.Commits, m.commits[past.Since-1:]...)
	before := map[string]store.Change{}
	for _, commit := range past.Commits {
		for _, change := range commit.Changes {
			before[change.Key] = store.Change{Entry: store.Entry{Key: change.Key}, Deleted: true}
		}
	}
	for _, commit := range m.commits[:past.Since-1] {
		for _, change := range commit.Changes {
			if _, changed := before[change.Key]; changed {
				before[change.Key] = change
			}
		}
	}
	for _, change := range before {
		past.Before = append(past.Before, change)
	}
	return past, nil
}
