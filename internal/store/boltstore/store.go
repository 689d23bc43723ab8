// Package boltstore keeps a [store.Store] in one bbolt file, for a machine
// that is not part of a fleet.
package boltstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"holdfast/internal/store"
)

// Store is an open file. One goroutine does all the writing.
type Store struct {
	db      *bolt.DB
	path    string
	history *history

	// committing keeps readers from starting during a commit: bbolt would
	// show them its changes before they are durable.
	committing sync.RWMutex

	held      holding
	shownHeld atomic.Pointer[store.Held]
	// readOnly is bbolt's descriptor, for as long as that is not open for writing.
	readOnly *os.File

	// mapped is how much the writer has logged since it last released the file's pages.
	mapped uint64

	requests   chan *request
	closing    chan struct{}
	writerDone chan struct{}
	closeOnce  sync.Once
	closeErr   error
}

var _ store.Store = (*Store)(nil)

func newStore(db *bolt.DB, path string, revision uint64) *Store {
	return &Store{
		db:         db,
		path:       path,
		history:    newHistory(revision),
		requests:   make(chan *request),
		closing:    make(chan struct{}),
		writerDone: make(chan struct{}),
	}
}

// Snapshot implements [store.Store].
func (s *Store) Snapshot(ctx context.Context, prefix string) (entries []store.Entry, revision uint64, err error) {
	err = s.read(ctx, func(_ *bolt.Tx, t *table) (err error) {
		entries, err = t.readPrefix([]byte(prefix))
		revision = t.revision
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return entries, revision, nil
}

// History implements [store.Store].
func (s *Store) History(ctx context.Context, after uint64) (past store.Past, err error) {
	err = s.read(ctx, func(tx *bolt.Tx, t *table) (err error) {
		past, err = readPast(tx, t, after)
		if len(past.Commits) > 0 {
			releasePages(tx)
		}
		return err
	})
	return past, err
}

func (s *Store) read(ctx context.Context, read func(*bolt.Tx, *table) error) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	s.committing.RLock()
	var err error
	if len(s.held.batches) > 0 {
		s.committing.RUnlock()
		err = s.readWithHeld(read)
	} else {
		var tx *bolt.Tx
		tx, err = s.db.Begin(false)
		s.committing.RUnlock()
		if err == nil {
			defer tx.Rollback() //nolint:errcheck // It only releases a reader.
			err = withTable(tx, read)
		}
	}
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return store.ErrClosed
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", s.path, err)
	}
	return nil
}

// readWithHeld reads in a transaction that is never committed.
func (s *Store) readWithHeld(read func(*bolt.Tx, *table) error) (err error) {
	defer catchFaults(&err)()
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // Nothing is to be kept.
	s.committing.RLock()
	held := s.held.batches
	s.committing.RUnlock()
	t, err := openWithHeld(tx, held, true)
	if err == nil {
		err = t.undo.save(t)
	}
	if err != nil {
		return err
	}
	return read(tx, t)
}

func withTable(tx *bolt.Tx, use func(*bolt.Tx, *table) error) (err error) {
	defer catchFaults(&err)()
	t, err := openTable(tx)
	if err != nil {
		return err
	}
	return use(tx, t)
}

func (t *table) readPrefix(prefix []byte) (entries []store.Entry, err error) {
	c := t.entries.Cursor()
	for key, record := c.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, record = c.Next() {
		entry, err := decodeEntry(key, record)
		if err != nil {
			return nil, err
		}
		entry.Value = cloneValue(entry.Value)
		entries = append(entries, entry)
	}
	return entries, nil
}

// Watch implements [store.Store]. It is served from memory, so it starts at
// the revision that the file had when it was opened.
func (s *Store) Watch(ctx context.Context, prefix string, after uint64) iter.Seq2[store.Commit, error] {
	return func(yield func(store.Commit, error) bool) {
		seen := max(after, emptyRevision)
		for {
			commit, err := s.awaitCommit(ctx, seen)
			if err != nil {
				yield(store.Commit{}, err)
				return
			}
			seen = commit.Revision
			if part := copyUnder(commit, prefix); len(part.Changes) > 0 && !yield(part, nil) {
				return
			}
		}
	}
}

func (s *Store) awaitCommit(ctx context.Context, after uint64) (store.Commit, error) {
	for {
		if err := s.usable(ctx); err != nil {
			return store.Commit{}, err
		}
		commit, wait, err := s.history.next(after)
		if wait == nil {
			return commit, err
		}
		select {
		case <-wait:
		case <-s.closing:
		case <-ctx.Done():
		}
	}
}

// Close implements [store.Store]. It lets a commit in progress finish.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		close(s.closing)
		<-s.writerDone
		if err := s.db.Close(); err != nil {
			s.closeErr = fmt.Errorf("cannot close %s: %w", s.path, err)
		}
	})
	return s.closeErr
}

func (s *Store) usable(ctx context.Context) error {
	select {
	case <-s.closing:
		return store.ErrClosed
	default:
		return ctx.Err()
	}
}
