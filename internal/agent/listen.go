package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"holdfast/internal/paths"
	"holdfast/internal/sdnotify"
)

const (
	storedSocket = "api"
	apiGroup     = "holdfast"
)

// listen returns the API's socket. systemd holds it across a restart, so that clients queue and do not fail.
func listen(instance paths.Instance) (net.Listener, error) {
	path := instance.Socket()
	for _, fd := range sdnotify.Inherited()[storedSocket] {
		file := os.NewFile(uintptr(fd), path)
		listener, err := net.FileListener(file)
		_ = file.Close() // the listener has its own
		if _, missing := os.Stat(path); err == nil && missing == nil {
			return listener, openToGroup(instance)
		} else if err == nil {
			_ = listener.Close() // someone has removed its name
		}
		_ = sdnotify.Discard(storedSocket) // else it only stays unused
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
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { _ = sdnotify.Store(storedSocket, int(fd)) }) // else clients fail during a restart
	}
	return listener, errors.Join(err, openToGroup(instance))
}

func openToGroup(instance paths.Instance) error {
	group, err := user.LookupGroup(apiGroup)
	if instance.User || errors.As(err, new(user.UnknownGroupError)) {
		return nil
	} else if err != nil {
		return err
	}
	gid, err := strconv.Atoi(group.Gid)
	if err != nil {
		return err
	}
	if err := os.Chown(instance.Socket(), 0, gid); err != nil {
		return err
	}
	return os.Chmod(instance.Socket(), 0o660)
}
