// Package echo copies tasks' output from their log files to the journal.
//
// The files are its only queue: a journal that stalls holds up nothing else, and then catches up.
package echo

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/logfile"
)

// JournalSocket is where journald takes entries.
const JournalSocket = "/run/systemd/journal/socket"

const (
	// A longer line becomes several entries.
	maxLineBytes = 16 << 10
	// journald has one short queue. If we filled it, all that log there would wait, the agent among them.
	maxQueuedBytes = 2 * maxLineBytes
	// With no journal at all, the output of ended runs must not be remembered for ever.
	maxEndedFeeds = 2000
	retryDelay    = time.Second
)

// Feed is how far one output of one run has been copied.
type Feed struct {
	Series logfile.Series
	// Fields go with every line, each ended by a newline.
	Fields string
	// PID is the process in whose name the lines are sent, or 0.
	PID int
	// The files have been read as far as From, and written as far as To.
	From, To logfile.Position
	// Unsent has been read.
	Unsent []byte
	// Ended is set once no more will be written.
	Ended bool
}

// Copier serves all feeds on one goroutine.
type Copier struct {
	path string
	wake chan struct{}
	// socket is connected to the journal, or -1. It is the goroutine's own.
	socket int

	// The pumps take mu, so it is never held over a system call. turn is held from a read to its record.
	turn, mu sync.Mutex
	feeds    map[string]*Feed
	due      map[string]bool
}

// New returns a Copier for the journal at that socket. It carries on the feeds of a Pause.
func New(socket string, feeds map[string]*Feed) *Copier {
	c := &Copier{path: socket, socket: -1, wake: make(chan struct{}, 1), feeds: map[string]*Feed{}, due: map[string]bool{}}
	for name, feed := range feeds {
		c.feeds[name] = feed
		c.markDue(name)
	}
	go c.run()
	return c
}

// Written says that a feed's files have grown to feed.To. The rest of feed counts only if the name is new.
func (c *Copier) Written(name string, feed Feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.feeds[name]; known == nil {
		c.feeds[name] = &feed
	} else if known.To = feed.To; feed.From.Before(known.From) { // the files were cut short
		known.From = feed.From
	}
	c.markDue(name)
}

// Orphan stops sending in the name of a process, whose PID is about to be free.
func (c *Copier) Orphan(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if feed := c.feeds[name]; feed != nil {
		feed.PID = 0
	}
}

// End lets a last line go without its newline, and the feed be forgotten after that.
func (c *Copier) End(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	feed := c.feeds[name]
	if feed == nil {
		return
	}
	feed.Ended = true
	c.markDue(name)
	ended := 0
	for _, other := range c.feeds {
		if other.Ended {
			ended++
		}
	}
	if ended > maxEndedFeeds {
		delete(c.feeds, name)
	}
}

// Pause sends nothing more until resume is called, and returns what a successor needs.
func (c *Copier) Pause() (feeds map[string]*Feed, resume func()) {
	c.turn.Lock()
	c.mu.Lock()
	defer c.mu.Unlock()
	feeds = map[string]*Feed{}
	for name, feed := range c.feeds {
		feeds[name] = new(*feed)
	}
	return feeds, c.turn.Unlock
}

func (c *Copier) markDue(name string) {
	c.due[name] = true
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// run gives each feed a turn, so that a flood from one task does not hold back the others.
func (c *Copier) run() {
	for range c.wake {
		c.mu.Lock()
		names := slices.Collect(maps.Keys(c.due))
		clear(c.due)
		c.mu.Unlock()
		for _, name := range names {
			for err := c.advance(name); err != nil; err = c.advance(name) {
				c.awaitJournal(err)
			}
		}
	}
}

// advance sends a part of a feed. An error is the journal's, and loses nothing.
func (c *Copier) advance(name string) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	c.mu.Lock()
	known := c.feeds[name]
	if known == nil {
		c.mu.Unlock()
		return nil
	}
	feed, start := *known, known.From
	c.mu.Unlock()

	if _, _, whole := feed.nextLine(); !whole && feed.From.Before(feed.To) {
		var data []byte
		data, feed.From = feed.Series.ReadBetween(feed.From, feed.To, maxLineBytes)
		feed.Unsent = slices.Concat(feed.Unsent, data)
	}
	var err error
	for line, rest, whole := feed.nextLine(); whole; line, rest, whole = feed.nextLine() {
		if err = c.send(&feed, line); err != nil {
			break
		}
		feed.Unsent = rest
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if known.From == start {
		known.From = feed.From
	}
	known.Unsent = append([]byte(nil), feed.Unsent...) // lets go of the buffer
	if known.From.Before(known.To) {
		c.markDue(name)
	} else if feed.Ended && len(feed.Unsent) == 0 {
		delete(c.feeds, name)
	}
	return err
}

func (f *Feed) nextLine() (line, rest []byte, whole bool) {
	if end := bytes.IndexByte(f.Unsent, '\n'); end >= 0 && end <= maxLineBytes {
		return bytes.TrimSuffix(f.Unsent[:end], []byte("\r")), f.Unsent[end+1:], true
	} else if len(f.Unsent) > maxLineBytes {
		return f.Unsent[:maxLineBytes], f.Unsent[maxLineBytes:], true
	}
	return f.Unsent, nil, f.Ended && len(f.Unsent) > 0 && !f.From.Before(f.To)
}

// send never blocks. A line holds no newline, so it cannot add a field.
func (c *Copier) send(feed *Feed, line []byte) error {
	if c.socket < 0 {
		socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		c.socket = socket
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, maxQueuedBytes) // the default is only larger
		if err := unix.Connect(socket, &unix.SockaddrUnix{Name: c.path}); err != nil {
			return err
		}
	}
	entry := [][]byte{[]byte(feed.Fields), []byte("MESSAGE="), line, []byte("\n")}
	if feed.PID != 0 {
		// In the task's name the line counts against its scope's rate limit, and not the keeper's.
		sender := unix.UnixCredentials(&unix.Ucred{Pid: int32(feed.PID), Uid: uint32(unix.Getuid()), Gid: uint32(unix.Getgid())})
		if _, err := unix.SendmsgBuffers(c.socket, entry, sender, nil, 0); !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ESRCH) {
			return err
		}
		feed.PID = 0 // only root may, and only while the process exists
	}
	_, err := unix.SendmsgBuffers(c.socket, entry, nil, nil, 0)
	return err
}

func (c *Copier) awaitJournal(cause error) {
	if errors.Is(cause, unix.EAGAIN) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.socket), Events: unix.POLLOUT}}, -1) // the next send tells
		return
	}
	if c.socket >= 0 {
		_ = unix.Close(c.socket)
		c.socket = -1
	}
	time.Sleep(retryDelay)
}
