package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/allocdir"
	"holdfast/internal/orders"
	"holdfast/internal/state"
)

// onEntry finds what the request's path parameter names in its allocation.
func (a *API) onEntry(handle func(http.ResponseWriter, *http.Request, *allocdir.Entry) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, path := r.PathValue("id"), cmp.Or(r.URL.Query().Get("path"), "/")
		var known bool
		a.State.Read(func(view *state.View) { known = view.Allocs[id].Value != nil })
		if !known {
			return orders.ErrNoAlloc
		}
		entry, err := a.Dir(id).Find(path)
		if err == nil {
			defer entry.Close()
			err = handle(w, r, entry)
		}
		if err == nil || errors.As(err, new(failure)) {
			return err
		}
		return failure{fileStatus(err), fmt.Errorf("cannot read %q: %w", path, err)}
	}
}

func fileStatus(err error) int {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return http.StatusNotFound
	case errors.Is(err, allocdir.ErrOutside), errors.Is(err, allocdir.ErrSecret), errors.Is(err, fs.ErrPermission):
		return http.StatusForbidden
	case errors.Is(err, allocdir.ErrNotRegular), errors.Is(err, allocdir.ErrTooMany),
		errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.ENAMETOOLONG):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func fileShape(info fs.FileInfo) *api.AllocFileInfo {
	return &api.AllocFileInfo{Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), FileMode: info.Mode().String(), ModTime: info.ModTime()}
}

func (a *API) listFolder(w http.ResponseWriter, _ *http.Request, folder *allocdir.Entry) error {
	entries, err := folder.List()
	if err != nil {
		return err
	}
	shapes := make([]*api.AllocFileInfo, len(entries))
	for i, entry := range entries {
		shapes[i] = fileShape(entry)
	}
	return reply(w, a.State.Revision(), shapes)
}

func (a *API) statFile(w http.ResponseWriter, _ *http.Request, entry *allocdir.Entry) error {
	shape := fileShape(entry)
	if file, err := entry.Open(); err == nil {
		defer file.Close()
		start := make([]byte, 512) // all that is looked at
		n, _ := file.Read(start)   // an unreadable file still has its size and mode
		shape.ContentType = http.DetectContentType(start[:n])
	}
	return reply(w, a.State.Revision(), shape)
}

// readFile sends no more than the file held when it was found, so that it ends however fast a task writes.
func readFile(w http.ResponseWriter, r *http.Request, entry *allocdir.Entry) error {
	offset, offsetErr := number(r, "offset")
	limit, limitErr := number(r, "limit")
	if r.URL.Query().Get("limit") == "-1" { // how Nomad's CLI asks for the rest
		limit, limitErr = 0, nil
	}
	if err := cmp.Or(offsetErr, limitErr); err != nil {
		return err
	}
	file, err := entry.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	// A browser must not run what a task wrote.
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	length := min(max(entry.Size()-int64(offset), 0), cmp.Or(int64(limit), math.MaxInt64))
	if _, err := io.Copy(w, io.NewSectionReader(file, int64(offset), length)); err != nil {
		panic(http.ErrAbortHandler) // a clean end would tell the client that it has it all
	}
	return nil
}

func (a *API) streamFile(w http.ResponseWriter, r *http.Request, entry *allocdir.Entry) error {
	offset, offsetErr := number(r, "offset")
	follow, followErr := flag(r, "follow")
	fromEnd, originErr := originIsEnd(r)
	if err := cmp.Or(offsetErr, followErr, originErr); err != nil {
		return err
	}
	file, err := entry.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	at := min(int64(offset), entry.Size())
	if fromEnd {
		at = entry.Size() - at
	}
	w.Header().Set("Content-Type", "application/json")
	if a.sendFrames(w, r, file, at, follow || !r.URL.Query().Has("follow")) != nil {
		panic(http.ErrAbortHandler) // as in readFile
	}
	return nil
}

func originIsEnd(r *http.Request) (bool, error) {
	origin := cmp.Or(r.URL.Query().Get("origin"), api.OriginStart)
	if origin != api.OriginStart && origin != api.OriginEnd {
		return false, badRequest("invalid origin %q: use start or end", origin)
	}
	return origin == api.OriginEnd, nil
}

// sendFrames follows a file until it is deleted.
func (a *API) sendFrames(w http.ResponseWriter, r *http.Request, file *os.File, at int64, follow bool) error {
	encoder, buffer, name, lastSent := json.NewEncoder(w), make([]byte, frameBytes), r.URL.Query().Get("path"), time.Now()
	for {
		info, err := file.Stat() // before the read, so that what was written just before a deletion is sent
		if err != nil {
			return err
		}
		n, err := file.ReadAt(buffer, at)
		switch at += int64(n); {
		case n > 0:
			lastSent, err = time.Now(), encoder.Encode(api.StreamFrame{Data: buffer[:n], File: name, Offset: at})
		case !errors.Is(err, io.EOF):
		case !follow:
			return nil
		case info.Sys().(*syscall.Stat_t).Nlink == 0:
			return encoder.Encode(api.StreamFrame{File: name, FileEvent: "file deleted"})
		case info.Size() < at:
			at, err = 0, encoder.Encode(api.StreamFrame{File: name, FileEvent: "file truncated"})
		case time.Since(lastSent) > heartbeatInterval:
			lastSent, err = time.Now(), encoder.Encode(api.StreamFrame{})
		default:
			err = http.NewResponseController(w).Flush()
			a.pause(r)
		}
		if err := cmp.Or(err, r.Context().Err(), a.Closing.Err()); err != nil {
			return err
		}
	}
}
