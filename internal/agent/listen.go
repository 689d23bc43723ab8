package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"holdfast/internal/paths"
	"holdfast/internal/sdnotify"
)

const storedSocket = "api"

// inheritedListeners returns, by name, the listeners that systemd has held since the last agent.
// It holds them so that, during a restart, clients queue and do not fail.
func inheritedListeners() map[string]net.Listener {
	listeners := map[string]net.Listener{}
	for name, fds := range sdnotify.Inherited() {
		for _, fd := range fds {
			file := os.NewFile(uintptr(fd), name)
			if listener, err := net.FileListener(file); err == nil {
				listeners[name] = listener
			}
			_ = file.Close() // the listener has its own
		}
	}
	return listeners
}

// hold has systemd keep a listener for the next agent. If that fails, clients fail during a restart.
func hold(name string, listener syscall.Conn) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = sdnotify.Store(name, int(fd)) })
	}
}

// release closes a listener for good.
func release(name string, listener net.Listener) {
	_ = sdnotify.Discard(name) // else it only stays unused
	_ = listener.Close()       // it may be closed already
}

// listen returns the API's socket. held is the last agent's, or nil.
func listen(instance paths.Instance, held net.Listener) (net.Listener, error) {
	path := instance.Socket()
	if _, err := os.Stat(path); held != nil && err == nil {
		return held, nil
	} else if held != nil { // someone has removed its name
		release(storedSocket, held)
	}

	_ = os.Remove(path) // we hold the lock, so it is a dead agent's; the bind reports a failure
	// The mode is set before the bind, so that there is no moment at which anyone else can connect.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	listener, err := private.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the API socket: %w", err)
	}
	socket := listener.(*net.UnixListener)
	socket.SetUnlinkOnClose(false)
	hold(storedSocket, socket)
	return socket, nil
}
