package server

import (
	"log"

	"golang.org/x/sys/unix"

	"holdfast/internal/mailbox"
	"holdfast/internal/sdnotify"
)

// descriptorStore keeps each run's pidfd and pipes in systemd, for the next keeper.
// It works through a queue, since a frozen systemd would block the sender.
type descriptorStore struct{ queue *mailbox.Box[func() error] }

func newDescriptorStore() *descriptorStore {
	d := &descriptorStore{queue: mailbox.New[func() error]()}
	go func() {
		for range d.queue.Ready() {
			for _, send := range d.queue.Take() {
				if err := send(); err != nil {
					log.Printf("cannot update systemd's descriptor store: %v", err)
				}
			}
		}
	}()
	return d
}

// descriptors are what a successor needs of a run.
func (r *run) descriptors() []int {
	var fds []int
	if r.pidfd >= 0 {
		fds = append(fds, r.pidfd)
	}
	for _, stream := range r.streams {
		if stream.pipe >= 0 {
			fds = append(fds, stream.pipe)
		}
	}
	return fds
}

func (d *descriptorStore) add(r *run) {
	// Copies, since the run may be forgotten before its turn comes.
	var copies []int
	for _, fd := range r.descriptors() {
		if duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			copies = append(copies, duplicate)
		}
	}
	d.queue.Put(func() error {
		defer closeAll(copies)
		return sdnotify.Store(r.ID, copies...)
	})
}

func (d *descriptorStore) remove(name string) {
	d.queue.Put(func() error { return sdnotify.Discard(name) })
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
