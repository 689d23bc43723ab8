package server

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"holdfast/internal/cgroupfs"
)

// listingWatch tells whether anything has listed a run's processes. systemd must, to stop or kill
// its scope, so a run that nobody has listed spares the agent a look in the journal.
type listingWatch struct {
	// It is read only at an exit.
	inotify int
	watches map[*run]int
	// quiet holds the watches that have not fired.
	quiet map[int]bool
}

func newListingWatch() listingWatch {
	inotify, _ := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) // without it, every run may have been listed
	return listingWatch{inotify: inotify, watches: map[*run]int{}, quiet: map[int]bool{}}
}

// track must come before the release.
func (l *listingWatch) track(r *run) {
	if watch, err := unix.InotifyAddWatch(l.inotify, cgroupfs.Mount+r.Cgroup.Path+"/cgroup.procs", unix.IN_ACCESS|unix.IN_ONESHOT); err == nil {
		l.watches[r], l.quiet[watch] = watch, true
	}
}

// settle is called once, as the run's main process ends. In doubt it returns false.
func (l *listingWatch) settle(r *run) (unlisted bool) {
	watch, watched := l.watches[r]
	if !watched {
		return false
	}
	readInotify(l.inotify, func(watch int, mask uint32) {
		if mask&unix.IN_Q_OVERFLOW != 0 {
			clear(l.quiet)
		} else if mask&unix.IN_ACCESS != 0 {
			delete(l.quiet, watch)
		}
	})
	unlisted = l.quiet[watch]
	_, _ = unix.InotifyRmWatch(l.inotify, uint32(watch)) // one that has fired is gone already
	delete(l.watches, r)
	delete(l.quiet, watch)
	return unlisted
}

// readInotify passes on the waiting events of watched files.
func readInotify(inotify int, notice func(watch int, mask uint32)) {
	buffer := make([]byte, 64*unix.SizeofInotifyEvent)
	for {
		n, err := unix.Read(inotify, buffer)
		if err != nil {
			return
		}
		// Events on a watched file carry no name, so all have one size: the watch, then the mask.
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			notice(int(int32(binary.NativeEndian.Uint32(buffer[at:]))), binary.NativeEndian.Uint32(buffer[at+4:]))
		}
	}
}
