package client

import (
	"context"

	"github.com/hashicorp/nomad/api"
)

// GetPage is Get for a page of a list. It returns the token of the next page, or "" after the last.
func (c *Client) GetPage(ctx context.Context, route Route, out any) (string, error) {
	defer c.noteIfSlow()()
	ctx, cancel := context.WithTimeoutCause(ctx, c.patience, ErrSilent)
	defer cancel()
	meta, err := c.api.Raw().Query(string(route), out, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return "", c.explain(ctx, err)
	}
	return meta.NextToken, nil
}
