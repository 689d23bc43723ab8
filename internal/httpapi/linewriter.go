package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"holdfast/internal/wire"
)

// A reader that takes longer than linePatience over one piece is cut off.
const (
	linePatience = 10 * time.Second
	pieceBytes   = 64 << 10
	// What is being written when a stream must end gets this long.
	lastLinePatience = 100 * time.Millisecond
)

// lineWriter writes lines of JSON, and never waits long for its reader.
type lineWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController
	unwatch func() bool

	mu     sync.Mutex
	ending bool
}

func newLineWriter(ctx context.Context, w http.ResponseWriter) *lineWriter {
	l := &lineWriter{w: w, control: http.NewResponseController(w)}
	w.Header().Set("Connection", "close") // it is left with a deadline
	l.unwatch = context.AfterFunc(ctx, func() { l.allow(lastLinePatience, true) })
	_ = l.control.Flush() // the headers; the first line fails too if this does
	return l
}

// allow sets the deadline, unless the last one has been set.
func (l *lineWriter) allow(patience time.Duration, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ending {
		l.ending = last
		_ = l.control.SetWriteDeadline(time.Now().Add(patience)) // if the connection is closed, the write says so
	}
}

func (l *lineWriter) line(events wire.Events) error {
	data, err := json.Marshal(events)
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(append(data, '\n'), pieceBytes) {
		l.allow(linePatience, false)
		if _, err := l.w.Write(piece); err != nil {
			return err
		}
	}
	return l.control.Flush()
}

// close must be called before the handler returns.
func (l *lineWriter) close() {
	l.unwatch()
	l.allow(lastLinePatience, true)
}
