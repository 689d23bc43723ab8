package client

import (
	"context"
	"io"

	"github.com/hashicorp/nomad/api"
)

// Download reads the whole of an answer that need not be JSON.
func (c *Client) Download(ctx context.Context, route Route) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.patience, ErrSilent)
	defer cancel()
	body, err := c.api.Raw().Response(string(route), new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return data, nil
}
