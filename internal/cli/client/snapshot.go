package client

import (
	"context"
	"io"

	"github.com/hashicorp/nomad/api"
)

// Snapshot returns the file of a new snapshot, once it matches the digest that the agent sent with it.
func (c *Client) Snapshot(ctx context.Context) ([]byte, error) {
	defer c.noteIfSlow()()
	ctx, cancel := context.WithTimeoutCause(ctx, c.patience, ErrSilent)
	defer cancel()
	body, err := c.api.Operator().Snapshot(new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	defer body.Close() //nolint:errcheck // It is only read.
	file, err := io.ReadAll(body)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return file, nil
}
