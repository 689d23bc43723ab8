package agent

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Enough for a few commands at once, and for the files that a stop reads.
const spareDescriptors = 8

// sparingListener keeps descriptors in reserve, so that an agent that has run out can still be told to stop a task.
// Only one goroutine may accept.
type sparingListener struct {
	net.Listener
	spares []*os.File
}

func (l *sparingListener) Accept() (net.Conn, error) {
	for len(l.spares) < spareDescriptors {
		spare, err := os.Open(os.DevNull)
		if err != nil {
			break
		}
		l.spares = append(l.spares, spare)
	}
	conn, err := l.Listener.Accept()
	if exhausted := errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE); err != nil {
		for _, spare := range l.spares {
			_ = spare.Close() // opened for reading
		}
		if l.spares = nil; exhausted {
			return l.Listener.Accept()
		}
	}
	return conn, err
}
