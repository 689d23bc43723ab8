package client

import "net/url"

// File returns a reader at the start of a file of an allocation. Following it ends when it is deleted.
func (c *Client) File(namespace, allocID, path string) *Log {
	return &Log{client: c, route: NewRoute("/v1/client/fs/stream/"+url.PathEscape(allocID), namespace, "path", path)}
}
