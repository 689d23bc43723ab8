package server

import (
	"errors"
	"log"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// poller calls a function for each descriptor that is readable, all on one goroutine,
// so that a task costs the keeper no thread and no stack.
type poller struct {
	epoll int

	mu       sync.Mutex
	handlers map[int]func()
}

func newPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &poller{epoll: epoll, handlers: map[int]func(){}}
	go p.run()
	return p, nil
}

// add registers a handler. It must bear a call when nothing is ready, or just after remove.
func (p *poller) add(fd int, handler func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[fd] = handler
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
}

// remove must come before the close: systemd holds a copy, which would keep the registration alive.
func (p *poller) remove(fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handlers[fd] != nil {
		delete(p.handlers, fd)
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil) // fails only if add did
	}
}

func (p *poller) run() {
	events := make([]unix.EpollEvent, 128)
	for {
		ready, err := unix.EpollWait(p.epoll, events, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			log.Fatalf("cannot wait for events: %v", err) // the next keeper takes over
		}
		for _, event := range events[:ready] {
			p.mu.Lock()
			handler := p.handlers[int(event.Fd)]
			p.mu.Unlock()
			if handler != nil {
				handler()
			}
		}
	}
}
