package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/lifecycle"
	"holdfast/internal/logfile"
	"holdfast/internal/orders"
	"holdfast/internal/state"
)

const (
	frameBytes = 64 << 10
	// Looking again costs less than an inotify instance for each reader, of which a user has few.
	followInterval = 100 * time.Millisecond
	// Each follower adds this, so that hundreds of them cost a bounded share of a core.
	followerDelay     = 2 * time.Millisecond
	heartbeatInterval = 10 * time.Second
)

// logStream is one request for a task's output.
type logStream struct {
	alloc, task   string
	series        logfile.Series
	from          logfile.Position
	follow, plain bool
	// linger keeps the stream open after the task's end, as Nomad does. Its CLI follows both streams from
	// their ends, and spins if they close.
	linger bool
}

func (a *API) logs(w http.ResponseWriter, r *http.Request) error {
	stream, err := a.parseLogRequest(r)
	if err != nil {
		return err
	}
	// A task can put something else in the place of its log. That is said while an error can still be sent.
	if file, err := stream.series.Open(stream.from.Number, os.O_RDONLY); err == nil {
		_ = file.Close() // opened for reading
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	reader := logfile.NewReader(stream.series, stream.from)
	defer reader.Close()
	w.Header().Set("Content-Type", "application/json")
	if stream.plain {
		w.Header().Set("Content-Type", "text/plain")
	}
	if a.streamLogs(w, r, stream, reader) != nil {
		// A clean end would tell the client that it has all the output.
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (a *API) parseLogRequest(r *http.Request) (logStream, error) {
	values := r.URL.Query()
	stream := logStream{alloc: r.PathValue("id"), task: values.Get("task")}
	offset, offsetErr := number(r, "offset")
	var followErr, plainErr, taskErr error
	stream.follow, followErr = flag(r, "follow")
	stream.plain, plainErr = flag(r, "plain")
	a.State.Read(func(view *state.View) { taskErr = hasLogs(view, stream.alloc, stream.task) })
	if err := cmp.Or(offsetErr, followErr, plainErr, taskErr); err != nil {
		return stream, err
	}
	kind := values.Get("type")
	fromEnd, err := originIsEnd(r)
	if kind != api.FSLogNameStdout && kind != api.FSLogNameStderr {
		return stream, badRequest("invalid type %q: use stdout or stderr", kind)
	} else if err != nil {
		return stream, err
	}
	stream.series = a.Dir(stream.alloc).Logs(stream.task, kind)
	if file := values.Get("file"); file != "" {
		fileNumber, ok := stream.series.Number(path.Base(file))
		if !ok {
			return stream, badRequest("invalid file %q: use the File of a frame of this stream", file)
		}
		stream.from = logfile.Position{Number: fileNumber, Offset: int64(offset)}
		return stream, nil
	}
	stream.linger = stream.follow && fromEnd && !stream.plain
	stream.from, err = stream.series.Locate(int64(offset), fromEnd)
	return stream, err
}

func hasLogs(view *state.View, allocID, taskName string) error {
	alloc := view.Allocs[allocID].Value
	if alloc == nil {
		return orders.ErrNoAlloc
	}
	tasks := view.SpecOf(alloc).Job.LookupTaskGroup(alloc.Group).Tasks
	i := slices.IndexFunc(tasks, func(task *api.Task) bool { return task.Name == taskName })
	if i < 0 {
		return badRequest("the allocation has no task %q", taskName)
	} else if *tasks[i].LogConfig.Disabled {
		return badRequest("task %q has no logs, since its logs block disables them", taskName)
	}
	return nil
}

func (a *API) streamLogs(w http.ResponseWriter, r *http.Request, stream logStream, reader *logfile.Reader) error {
	controller, encoder, buffer := http.NewResponseController(w), json.NewEncoder(w), make([]byte, frameBytes/64)
	lastSent := time.Now()
	for last := !stream.follow; ; {
		n, err := reader.Read(buffer)
		switch at := reader.Position(); {
		case n > 0 && stream.plain:
			_, err = w.Write(buffer[:n])
		case n > 0:
			lastSent = time.Now()
			err = encoder.Encode(api.StreamFrame{Data: buffer[:n], File: "alloc/logs/" + stream.series.Name(at.Number), Offset: at.Offset})
		case !errors.Is(err, io.EOF):
		case last && stream.linger:
			return a.linger(w, r, stream.alloc)
		case last:
			return nil
		default:
			// A task is called dead only after its output is written, so one more read gets the rest.
			if last, err = a.isDead(stream), nil; last {
				continue
			}
			if !stream.plain && time.Since(lastSent) > heartbeatInterval {
				lastSent, err = time.Now(), encoder.Encode(api.StreamFrame{})
			}
			err = cmp.Or(err, controller.Flush())
			a.pause(r)
		}
		if n == len(buffer) && n < frameBytes { // most followed streams never need a large one
			buffer = make([]byte, frameBytes)
		}
		if err = cmp.Or(err, r.Context().Err()); err == nil && stream.follow {
			err = a.Closing.Err()
		}
		if err != nil {
			return err
		}
	}
}

// linger sends heartbeats until the allocation is removed. It always returns an error.
func (a *API) linger(w http.ResponseWriter, r *http.Request, allocID string) error {
	for exists := true; exists; {
		if err := cmp.Or(json.NewEncoder(w).Encode(api.StreamFrame{}), http.NewResponseController(w).Flush()); err != nil {
			return err
		}
		select {
		case <-time.After(heartbeatInterval):
		case <-r.Context().Done():
			return r.Context().Err()
		case <-a.Closing.Done():
			return a.Closing.Err()
		}
		a.State.Read(func(view *state.View) { exists = view.Allocs[allocID].Value != nil })
	}
	return orders.ErrNoAlloc
}

// pause waits until a followed file is worth another look.
func (a *API) pause(r *http.Request) {
	defer a.followers.Add(-1)
	select {
	case <-time.After(followInterval + time.Duration(a.followers.Add(1))*followerDelay):
	case <-r.Context().Done():
	case <-a.Closing.Done():
	}
}

func (a *API) isDead(stream logStream) (dead bool) {
	a.State.Read(func(view *state.View) {
		status := view.Statuses[stream.alloc].Value
		dead = view.Allocs[stream.alloc].Value == nil || status != nil && status.Group.Task(stream.task).Phase == lifecycle.Dead
	})
	return dead
}
