package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

// Events passes on each line of the event stream from an index, or with zero all that are kept.
// A line without events comes at the end of the history, and then as a heartbeat.
// It resumes after a break, with nothing missed or repeated.
func (c *Client) Events(ctx context.Context, query url.Values, index uint64, follow bool, take func(wire.Events) error) error {
	query = maps.Clone(query)
	query.Set("follow", strconv.FormatBool(follow))
	query.Set("progress", "true")
	away, reached := outage{client: c}, false
	for {
		query.Set("index", strconv.FormatUint(index, 10))
		err := c.readEvents(ctx, query, func(line wire.Events) error {
			away.end()
			index, reached = line.Index+1, true
			return take(line)
		})
		if err == nil && !follow || !reached && errors.Is(err, ErrDown) {
			return err
		} else if err == nil {
			err = ErrLost
		}
		if err := away.endure(ctx, err); err != nil {
			return err
		}
	}
}

func (c *Client) readEvents(ctx context.Context, query url.Values, take func(wire.Events) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.patience, func() { cancel(ErrSilent) })
	defer silence.Stop()
	answered := c.noteIfSlow()
	body, err := c.api.Raw().Response(wire.EventsPath+"?"+query.Encode(), new(api.QueryOptions).WithContext(ctx))
	if answered(); err != nil {
		return c.explain(ctx, err)
	}
	defer body.Close() //nolint:errcheck // It is only read.
	for decoder := json.NewDecoder(body); ; {
		var line wire.Events
		switch err := decoder.Decode(&line); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return c.explain(ctx, err)
		case line.Err != "":
			return fmt.Errorf("the agent ended the stream: %s", line.Err)
		}
		silence.Stop() // the time that the output takes is not the agent's
		if err := take(line); err != nil {
			return err
		}
		silence.Reset(c.patience)
	}
}
