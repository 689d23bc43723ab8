package boltstore

import (
	"bytes"
	"fmt"
	"strings"
	"sync"

	"holdfast/internal/store"
)

const (
	historyBytes = 2 << 20

	// What the structures cost, apart from keys and values.
	commitOverhead = 64
	changeOverhead = 80
)

// history holds the latest commits. Watchers pull from it at their own pace,
// so a slow one costs the writer nothing.
type history struct {
	mu      sync.Mutex
	base    uint64 // commits[i] has revision base+1+i
	commits []store.Commit
	size    int
	changed chan struct{} // closed and replaced at every change
}

func newHistory(revision uint64) *history {
	return &history{base: revision, changed: make(chan struct{})}
}

// next returns the commit that follows a revision or, if there is none yet,
// a channel to wait on before asking again.
func (h *history) next(after uint64) (store.Commit, <-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if after < h.base {
		return store.Commit{}, nil, fmt.Errorf("cannot watch from revision %d: %w", after, store.ErrCompacted)
	}
	if i := after - h.base; i < uint64(len(h.commits)) {
		return h.commits[i], nil, nil
	}
	return store.Commit{}, h.changed, nil
}

func (h *history) latest() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.base + uint64(len(h.commits))
}

func (h *history) append(commits []store.Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range commits {
		h.commits = append(h.commits, c)
		h.size += sizeOf(c)
	}
	for h.size > historyBytes {
		h.size -= sizeOf(h.commits[0])
		h.commits[0] = store.Commit{}
		h.commits = h.commits[1:]
		h.base++
	}
	h.wakeWatchers()
}

// skipTo forgets everything if the store reached a revision that is not here.
func (h *history) skipTo(revision uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if revision != h.base+uint64(len(h.commits)) {
		h.base, h.commits, h.size = revision, nil, 0
		h.wakeWatchers()
	}
}

func (h *history) wakeWatchers() {
	close(h.changed)
	h.changed = make(chan struct{})
}

func sizeOf(c store.Commit) int {
	size := commitOverhead
	for _, change := range c.Changes {
		size += changeOverhead + len(change.Key) + len(change.Value)
	}
	return size
}

// copyUnder returns a copy of the commit's changes to keys under prefix.
func copyUnder(c store.Commit, prefix string) store.Commit {
	part := store.Commit{Revision: c.Revision}
	for _, change := range c.Changes {
		if strings.HasPrefix(change.Key, prefix) {
			change.Value = cloneValue(change.Value)
			part.Changes = append(part.Changes, change)
		}
	}
	return part
}

func cloneValue(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	return bytes.Clone(value)
}
