package boltstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"holdfast/internal/store"
)

// A group stops growing at this size, so that one commit cannot push its own
// beginning out of the history before any watcher has seen it.
const maxGroupBytes = historyBytes / 4

// request is one call of Apply. The writer fills in the outcome, then closes done.
type request struct {
	batch store.Batch
	size  int
	// mayHold is set if the batch is to take effect even though the disk refuses it.
	mayHold bool

	done     chan struct{}
	revision uint64
	err      error
}

// newRequest copies the batch, which outlives the call: in the history, and
// in the writer if the caller gives up waiting.
func newRequest(b store.Batch) *request {
	r := &request{
		batch: store.Batch{If: slices.Clone(b.If), Writes: slices.Clone(b.Writes)},
		size:  sizeOfWrites(b.Writes),
		done:  make(chan struct{}),
	}
	for i, w := range b.Writes {
		r.batch.Writes[i].Value = cloneValue(w.Value)
	}
	return r
}

func sizeOfWrites(writes []store.Write) int {
	size := commitOverhead
	for _, w := range writes {
		size += changeOverhead + len(w.Key) + len(w.Value)
	}
	return size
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
	r.mayHold = store.MayHold(ctx)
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
	var retry <-chan time.Time
	for {
		if s.held.Cause != nil && retry == nil {
			retry = time.After(retryDelay)
		}
		select {
		case first := <-s.requests:
			s.write(s.gather(first))
		case <-retry:
			retry = nil
			s.write(nil)
		case <-s.closing:
			if s.held.Cause != nil {
				s.write(nil)
			}
			return
		}
	}
}

// write stores what is held, and then the group, whose requests it answers.
func (s *Store) write(group []*request) {
	before := s.history.latest()
	err := s.commit(group, true)
	if err != nil && s.history.latest() == before {
		// The log may be what is damaged, or what a full disk has no room for. It then starts anew.
		err = s.commit(group, false)
	}
	var holdErr error
	if err != nil {
		err = fmt.Errorf("cannot write %s: %w", s.path, err)
		urgent := slices.DeleteFunc(slices.Clone(group), func(r *request) bool { return !r.mayHold })
		s.committing.Lock()
		tookEffect := s.history.latest() != before
		if tookEffect || s.held.Cause != nil {
			s.noteHeld(before, err, nil)
		}
		s.committing.Unlock()
		if !tookEffect && len(urgent) > 0 {
			holdErr = s.hold(urgent, err)
		}
	}
	for _, r := range group {
		if err != nil && (!r.mayHold || holdErr != nil) {
			r.revision, r.err = 0, unwritable{cmp.Or(holdErr, err)}
		}
		close(r.done)
	}
}

// unwritable is a [store.ErrUnwritable] in the words of its cause.
type unwritable struct{ error }

func (u unwritable) Unwrap() []error { return []error{u.error, store.ErrUnwritable} }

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

// draft is a transaction in which all that is held, and then a group, has been applied.
type draft struct {
	tx    *bolt.Tx
	table *table
	// These are what the group changed, in both forms.
	commits []store.Commit
	batches []heldBatch
}

// draft calls finish with readers shut out, and rolls back unless that commits.
// A conflict is recorded in its request; an error fails them all.
func (s *Store) draft(group []*request, logged bool, finish func(*draft) error) (err error) {
	defer catchFaults(&err)()
	d := &draft{}
	if d.tx, err = s.db.Begin(true); err != nil {
		return err
	}
	defer d.tx.Rollback() //nolint:errcheck // It has nothing to do after Commit.
	if d.table, err = openWithHeld(d.tx, s.held.batches, logged); err != nil {
		return err
	}
	t := d.table
	for _, r := range group {
		r.err = nil
		batch := heldBatch{Format: heldFormat, After: t.revision, Digest: t.digest, Writes: r.batch.Writes}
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
			d.commits, d.batches = append(d.commits, store.Commit{Revision: t.revision, Changes: changes}), append(d.batches, batch)
		}
	}
	s.committing.Lock()
	defer s.committing.Unlock()
	return finish(d)
}

func openWithHeld(tx *bolt.Tx, held []heldBatch, logged bool) (*table, error) {
	t, err := openTable(tx)
	if err == nil && logged {
		t.undo, err = continueUndoLog(tx, t)
	}
	if err != nil {
		return nil, err
	}
	return t, t.replay(held)
}

// commit makes what is held and the group durable, in one transaction.
func (s *Store) commit(group []*request, logged bool) error {
	return s.draft(group, logged, func(d *draft) error {
		if len(d.commits) == 0 && (len(group) > 0 || s.held.Cause == nil) {
			return nil
		}
		if err := s.regainWriting(); err != nil {
			return err
		}
		t := d.table
		if err := t.saveState(); err != nil {
			return err
		}
		if logged {
			if err := t.undo.save(t); err != nil {
				return err
			}
			if s.mapped += t.undo.added; s.mapped > releaseBytes {
				s.mapped = 0
				releasePages(d.tx)
			}
		}
		if err := d.tx.Commit(); err != nil {
			s.resyncHistory()
			return err
		}
		s.release()
		s.history.append(d.commits)
		return nil
	})
}

// resyncHistory sends watchers back to a snapshot if a commit took effect
// although it failed, as it does when only its last sync fails.
func (s *Store) resyncHistory() {
	tx, err := s.db.Begin(false)
	if err != nil {
		return // Nobody else can read the commit either.
	}
	defer tx.Rollback() //nolint:errcheck // It only releases a reader.
	if t, err := openTable(tx); err == nil && t.revision > s.history.latest() {
		s.history.skipTo(t.revision)
	}
}
