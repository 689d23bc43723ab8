package boltstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"holdfast/internal/store"
)

// A group stops growing at this size, so that one commit cannot push its own
// beginning out of the history before any watcher has seen it.
const maxGroupBytes = historyBytes / 4

// request is one call of Apply. The writer fills in the outcome, then closes done.
type request struct {
	batch store.Batch
	size  int

	done     chan struct{}
	revision uint64
	err      error
}

// newRequest copies the batch, which outlives the call: in the history, and
// in the writer if the caller gives up waiting.
func newRequest(b store.Batch) *request {
	r := &request{
		batch: store.Batch{If: slices.Clone(b.If), Writes: slices.Clone(b.Writes)},
		size:  commitOverhead,
		done:  make(chan struct{}),
	}
	for i, w := range b.Writes {
		r.batch.Writes[i].Value = cloneValue(w.Value)
		r.size += changeOverhead + len(w.Key) + len(w.Value)
	}
	return r
}

// Apply implements [store.Store]. Calls that arrive during a commit share the next one.
func (s *Store) Apply(ctx context.Context, b store.Batch) (uint64, error) {
	if err := b.Validate(); err != nil {
		return 0, err
	}
	if err := s.usable(ctx); err != nil {
		return 0, err
	}
	r := newRequest(b)
	select {
	case s.requests <- r:
	case <-s.closing:
		return 0, store.ErrClosed
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	select {
	case <-r.done:
		return r.revision, r.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (s *Store) writeUntilClosed() {
	defer close(s.writerDone)
	for {
		select {
		case first := <-s.requests:
			group := s.gather(first)
			before := s.history.latest()
			err := s.commit(group, true)
			if err != nil && s.history.latest() == before {
				// The log may be what is damaged, or what a full disk has no room for. It then starts anew.
				err = s.commit(group, false)
			}
			for _, r := range group {
				if err != nil {
					r.revision, r.err = 0, fmt.Errorf("cannot write %s: %w", s.path, err)
				}
				close(r.done)
			}
		case <-s.closing:
			return
		}
	}
}

// gather adds the requests that are already waiting.
func (s *Store) gather(first *request) []*request {
	group := []*request{first}
	for size := first.size; size < maxGroupBytes; {
		select {
		case r := <-s.requests:
			group = append(group, r)
			size += r.size
		default:
			return group
		}
	}
	return group
}

// commit applies the group in one transaction. A conflict is recorded in its
// request; an error fails them all.
func (s *Store) commit(group []*request, logged bool) (err error) {
	defer catchFaults(&err)()
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It has nothing to do after Commit.

	t, err := openTable(tx)
	if err != nil {
		return err
	}
	if logged {
		if t.undo, err = continueUndoLog(tx, t); err != nil {
			return err
		}
	}
	var commits []store.Commit
	for _, r := range group {
		r.err = nil
		changes, err := t.apply(r.batch)
		if errors.Is(err, store.ErrConflict) {
			r.err = err
			continue
		}
		if err != nil {
			return err
		}
		r.revision = t.revision
		if len(changes) > 0 {
			commits = append(commits, store.Commit{Revision: t.revision, Changes: changes})
		}
	}
	if len(commits) == 0 {
		return nil
	}
	if err := t.saveState(); err != nil {
		return err
	}
	if logged {
		if err := t.undo.save(t); err != nil {
			return err
		}
		if s.mapped += t.undo.added; s.mapped > releaseBytes {
			s.mapped = 0
			releasePages(tx)
		}
	}

	s.committing.Lock()
	defer s.committing.Unlock()
	if err := tx.Commit(); err != nil {
		s.resyncHistory()
		return err
	}
	s.history.append(commits)
	return nil
}

// resyncHistory sends watchers back to a snapshot if a commit took effect
// although it failed, as it does when only its last sync fails.
func (s *Store) resyncHistory() {
	tx, err := s.db.Begin(false)
	if err != nil {
		return // Nobody else can read the commit either.
	}
	defer tx.Rollback() //nolint:errcheck // It only releases a reader.
	if t, err := openTable(tx); err == nil {
		s.history.skipTo(t.revision)
	}
}
