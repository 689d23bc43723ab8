package state

import (
	"context"
	"time"

	"holdfast/internal/store"
)

// stampKey is written by every batch, since a store's history has neither times nor authors.
const stampKey = "stamp"

// Stamp says when a commit was made, and who asked for it. By is empty for the agent's own work.
type Stamp struct {
	At time.Time
	By string `json:",omitempty"`
}

type authorKey struct{}

// WithAuthor has the writes that are made under the context signed with that name.
func WithAuthor(ctx context.Context, by string) context.Context {
	return context.WithValue(ctx, authorKey{}, by)
}

func stamped(ctx context.Context, batch store.Batch) store.Batch {
	if len(batch.Writes) > 0 {
		by, _ := ctx.Value(authorKey{}).(string)
		batch.Writes = append(batch.Writes, put(stampKey, &Stamp{At: time.Now().UTC(), By: by}).Write)
	}
	return batch
}
