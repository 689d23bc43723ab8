package cgroup

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/cgroupfs"
)

// The kernel drops a pending change notice when the cgroup is removed, and sends none for the
// removal of a watched file. So a waiter also looks for itself, less and less often.
const (
	firstRecheck = 5 * time.Millisecond
	lastRecheck  = time.Second
)

// Watcher waits for cgroups to empty, all through one inotify instance.
// The zero value has none, and notices later.
type Watcher struct {
	fd   int
	file *os.File

	mu      sync.Mutex
	waiters map[int]map[chan struct{}]bool
}

// NewWatcher returns a Watcher, which must be closed.
func NewWatcher() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot watch cgroups: %w; raise fs.inotify.max_user_instances", err)
	}
	w := &Watcher{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), waiters: map[int]map[chan struct{}]bool{}}
	go w.dispatch(w.file)
	return w, nil
}

// Close frees the inotify instance.
func (w *Watcher) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}

// WaitEmpty returns nil once the cgroup is empty or removed, or else ctx's error.
// A cgroup that cannot be read is not taken for empty. It is meant for cgroups that have been killed.
func (w *Watcher) WaitEmpty(ctx context.Context, g Group) error {
	if populated, err := g.Populated(); err == nil && !populated {
		return nil
	}
	changed := make(chan struct{}, 1)
	defer w.watch(g, changed)()
	for recheck := firstRecheck; ; recheck = min(2*recheck, lastRecheck) {
		if populated, err := g.Populated(); err == nil && !populated {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(recheck):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *Watcher) watch(g Group, changed chan struct{}) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return func() {}
	}
	watch, err := unix.InotifyAddWatch(w.fd, cgroupfs.Mount+g.Path+"/cgroup.events", unix.IN_MODIFY)
	if err != nil {
		return func() {} // the rechecks still tell
	}
	if w.waiters[watch] == nil {
		w.waiters[watch] = map[chan struct{}]bool{}
	}
	w.waiters[watch][changed] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiters[watch], changed)
		if len(w.waiters[watch]) == 0 && w.file != nil {
			delete(w.waiters, watch)
			_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // the kernel may have dropped it
		}
	}
}

func (w *Watcher) dispatch(file *os.File) {
	buffer := make([]byte, 256*unix.SizeofInotifyEvent)
	for {
		n, err := file.Read(buffer)
		if err != nil {
			return
		}
		w.mu.Lock()
		// Events on a watched file carry no name, so all have one size.
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			for changed := range w.waiters[int(int32(binary.NativeEndian.Uint32(buffer[at:])))] {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}
		w.mu.Unlock()
	}
}
