package keeper

import (
	"context"
	"encoding/json"
	"net"
	"syscall"
)

// Probe returns the PID of the keeper with that folder, and an error unless it answers.
// It sends no Hello, and so gets a refusal, which leaves the agent's connection as it is.
func Probe(ctx context.Context, dir string) (pid int, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket(dir))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // the PID then stays unknown
			if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	if err = json.NewEncoder(conn).Encode(Request{ID: 1}); err == nil {
		err = NewDecoder(conn, MaxMessageBytes).Decode(new(Message))
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return pid, err
}
