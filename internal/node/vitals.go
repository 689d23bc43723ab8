package node

import (
	"context"
	"errors"

	"holdfast/internal/keeper"
)

// KeeperAnswers reports whether the keeper replies to a request before ctx ends.
func (n *Node) KeeperAnswers(ctx context.Context) bool {
	link, err := ask(ctx, n, func() *keeperLink { return n.link })
	if err != nil || link == nil {
		return false
	}
	// No run has that ID, so every version of the keeper answers, and does nothing.
	_, err = link.client.Flush(ctx, "-")
	return errors.Is(err, keeper.ErrRefused)
}
