// Package store is the contract for holdfast's durable state: ordered keys
// with revisions, bounded compare-and-swap batches, and a watch.
//
// It offers only what etcd can, so that one machine and a fleet run the same
// code. Package storetest holds the tests that every implementation passes.
package store

import (
	"context"
	"errors"
	"iter"
)

var (
	// ErrConflict means that a batch's condition did not hold, and nothing was written.
	ErrConflict = errors.New("the record changed since it was read")
	// ErrTooLarge means that a batch is over a limit, and nothing was written.
	ErrTooLarge = errors.New("too large for the store")
	// ErrCompacted means that a watch fell behind the kept history.
	// Take a new snapshot and watch from its revision.
	ErrCompacted = errors.New("the store no longer has the history of that revision")
	// ErrClosed means that the store was closed.
	ErrClosed = errors.New("the store is closed")
)

// Entry is a key with its value. An empty value reads as nil.
type Entry struct {
	Key            string
	Value          []byte
	CreateRevision uint64
	ModRevision    uint64
}

// Change is what a commit did to one key. A deletion has only Key and
// ModRevision set in its Entry.
type Change struct {
	Entry
	Deleted bool
}

// Commit holds the changes of one batch, in the order of its writes.
type Commit struct {
	Revision uint64
	Changes  []Change
}

// Past is the latest stretch of a store's history.
type Past struct {
	// Commits holds every commit later than revision Since, in order.
	Since   uint64
	Commits []Commit
	// Before holds each key that those commits changed, as it was at Since. One that was absent is Deleted.
	Before []Change
}

// Store is safe for concurrent use, and shares no memory with its callers.
// An empty store is at revision 1.
type Store interface {
	// Snapshot returns the entries under prefix in key order, and the
	// revision that they were read at.
	Snapshot(ctx context.Context, prefix string) ([]Entry, uint64, error)

	// Apply makes all of the batch's writes or none, durably, and returns the
	// revision that they share. A batch that changes nothing (it has no
	// writes, or only deletes absent keys) returns the current revision.
	//
	// Under OrHold the writes may not be durable yet.
	//
	// After ErrConflict, ErrTooLarge or an invalid batch, nothing was written.
	// After any other error, ctx's included, the outcome is unknown.
	Apply(ctx context.Context, b Batch) (uint64, error)

	// Watch yields, in order, every commit later than revision after that
	// changed a key under prefix, with those changes alone. It ends by
	// yielding an error: ErrCompacted, ErrClosed or ctx's.
	Watch(ctx context.Context, prefix string, after uint64) iter.Seq2[Commit, error]

	// History returns the commits from after that revision until now, or as
	// many of the latest as are kept. They outlast the process. In etcd's
	// terms it is a watch from a revision, with previous values.
	History(ctx context.Context, after uint64) (Past, error)

	// Close ends all watches. It may be called more than once.
	Close() error
}
