package testbed

import (
	"bytes"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// capture collects a command's output up to its exit. It does not wait for
// the pipe's end, which a background child may put off for ever.
type capture struct {
	reader, writer *os.File
	text           bytes.Buffer
	paused         chan struct{}
}

func newCapture() (*capture, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &capture{reader: reader, writer: writer, paused: make(chan struct{})}
	go func() {
		defer close(c.paused)
		_, _ = c.text.ReadFrom(reader) // A pipe fails only at finish's deadline.
	}()
	return c, nil
}

// finish returns all that was written so far. Later output is read and
// dropped, so that its writer neither blocks nor gets SIGPIPE.
func (c *capture) finish() string {
	_ = c.writer.Close()
	_ = c.reader.SetReadDeadline(time.Now())
	<-c.paused
	_ = c.reader.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(&c.text, c.reader, c.unreadBytes())
	go func() {
		_, _ = io.Copy(io.Discard, c.reader)
		_ = c.reader.Close()
	}()
	return c.text.String()
}

func (c *capture) unreadBytes() int64 {
	var count uint32
	if raw, err := c.reader.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { count, _ = unix.IoctlGetUint32(int(fd), unix.TIOCINQ) })
	}
	return int64(count)
}
