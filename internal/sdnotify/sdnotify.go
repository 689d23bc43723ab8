// Package sdnotify speaks systemd's notification protocol, including the descriptor store,
// which go-systemd does not cover.
package sdnotify

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Send passes state, and any descriptors, to the service manager. Outside a unit it does nothing.
// It blocks while the manager's queue is full.
func Send(state string, fds ...int) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for {
		if err := unix.Sendmsg(socket, []byte(state), rights, &unix.SockaddrUnix{Name: address}, 0); err != unix.EINTR { //nolint:errorlint // a bare errno
			return os.NewSyscallError("sendmsg", err)
		}
	}
}

// Store has systemd hold the descriptors until the unit stops, and pass them to its next process.
func Store(name string, fds ...int) error {
	// Without FDPOLL=0, systemd drops a pidfd at the very moment that it holds an exit status.
	return Send("FDSTORE=1\nFDPOLL=0\nFDNAME="+name, fds...)
}

// Discard closes the stored descriptors of that name.
func Discard(name string) error { return Send("FDSTOREREMOVE=1\nFDNAME=" + name) }

// Inherited returns, by name, the descriptors that systemd passed in. Only the first call finds any.
func Inherited() map[string][]int {
	const firstFD = 3
	count, _ := strconv.Atoi(os.Getenv("LISTEN_FDS"))
	names := strings.Split(os.Getenv("LISTEN_FDNAMES"), ":")
	if os.Getenv("LISTEN_PID") != strconv.Itoa(os.Getpid()) || len(names) != count {
		names = nil
	}
	for _, variable := range []string{"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"} {
		_ = os.Unsetenv(variable) // fails only for an invalid name
	}
	inherited := map[string][]int{}
	for i, name := range names {
		unix.CloseOnExec(firstFD + i)
		inherited[name] = append(inherited[name], firstFD+i)
	}
	return inherited
}
