package store

import (
	"context"
	"errors"
)

// ErrUnwritable means that the disk did not take a batch.
var ErrUnwritable = errors.New("the disk cannot be written")

type holdKey struct{}

// OrHold marks the batches applied under the context as too urgent to refuse. If the disk does not take
// one, a store may hold it: it takes effect like any other, and is made durable as soon as can be.
// No other batch succeeds until then.
func OrHold(ctx context.Context) context.Context { return context.WithValue(ctx, holdKey{}, true) }

// MayHold reports whether the context comes from OrHold.
func MayHold(ctx context.Context) bool { return ctx.Value(holdKey{}) != nil }

// Held says which of a store's commits a reboot would undo. The zero value means none.
type Held struct {
	// After is the last revision that is durable.
	After uint64
	// Cause is what the disk said.
	Cause error
}

// Covers reports whether the commit with that revision is held.
func (h Held) Covers(revision uint64) bool { return h.Cause != nil && revision > h.After }
