package server

import (
	"encoding/json"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"holdfast/internal/keeper"
)

// host hands the caller a gate inside a run, and reports its end. A hang-up kills it.
// The command's streams never pass through the keeper.
func (s *server) host(conn *net.UnixConn, run string) {
	encoder := json.NewEncoder(conn)
	v, err := s.admit(run, discarded, true)
	if err != nil {
		_ = encoder.Encode(keeper.Message{Error: err.Error()}) // the caller may have gone
		return
	}
	defer s.expel(v)
	reply, err := json.Marshal(keeper.Message{Admission: &v.Admission})
	if err == nil {
		_, _, err = conn.WriteMsgUnix(reply, unix.UnixRights(int(v.control.Fd())), nil)
	}
	_ = v.control.Close()
	if err != nil {
		return
	}
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, conn)
	}()
	select {
	case result := <-v.ended:
		_ = encoder.Encode(keeper.Message{Exec: &result}) // the caller may have gone
	case <-hungUp:
	}
}
