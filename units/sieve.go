package units

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"

	"github.com/godbus/dbus/v5"
)

// Offsets in the fixed part of a D-Bus message's header.
const (
	typeAt, bodyLengthAt, fieldsLengthAt = 1, 4, 12
	fixedHeaderBytes                     = 16
)

// sieve drops every signal but JobRemoved before godbus sees it. The private socket cannot be told
// to filter, and decoding all that it sends costs more than the rest of starting a task.
type sieve struct {
	net.Conn
	in     *bufio.Reader
	passed bytes.Buffer
}

func newSieve(transport net.Conn) *sieve {
	return &sieve{Conn: transport, in: bufio.NewReaderSize(transport, 16<<10)}
}

func (s *sieve) Read(p []byte) (int, error) {
	for s.passed.Len() == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	return s.passed.Read(p)
}

// next reads one message, or one line of the authentication before them.
func (s *sieve) next() error {
	first, err := s.in.Peek(1)
	if err != nil {
		return err
	}
	var order binary.ByteOrder
	switch first[0] {
	case 'l':
		order = binary.LittleEndian
	case 'B':
		order = binary.BigEndian
	default:
		line, err := s.in.ReadBytes('\n')
		s.passed.Write(line)
		return err
	}
	header, err := s.in.Peek(fixedHeaderBytes)
	if err != nil {
		return err
	}
	isSignal := dbus.Type(header[typeAt]) == dbus.TypeSignal
	bodyAt := (fixedHeaderBytes + int64(order.Uint32(header[fieldsLengthAt:])) + 7) &^ 7
	if _, err := io.CopyN(&s.passed, s.in, bodyAt+int64(order.Uint32(header[bodyLengthAt:]))); err != nil {
		return err
	}
	if isSignal && !bytes.Contains(s.passed.Bytes()[:bodyAt], []byte("JobRemoved\x00")) {
		s.passed.Reset()
	}
	return nil
}
