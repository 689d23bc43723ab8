// Package peer asks the kernel who is at the other end of a unix socket.
package peer

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Process is a peer as it was when it connected.
type Process struct {
	PID, UID int
	// Groups holds the primary group and the supplementary ones.
	Groups []int
	// LoginUID is who logged in, whatever sudo did since, or -1.
	LoginUID int
}

// Of returns the peer of a connection.
func Of(conn net.Conn) (Process, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return Process{}, errors.New("not a unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return Process{}, err
	}
	var process Process
	var readErr error
	err = raw.Control(func(fd uintptr) { process, readErr = read(int(fd)) })
	return process, errors.Join(err, readErr)
}

func read(fd int) (Process, error) {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return Process{}, os.NewSyscallError("getsockopt", err)
	}
	groups, err := supplementaryGroups(fd)
	pid := int(credentials.Pid)
	return Process{PID: pid, UID: int(credentials.Uid), Groups: append(groups, int(credentials.Gid)), LoginUID: loginUID(pid)}, err
}

func supplementaryGroups(fd int) ([]int, error) {
	const gidBytes = 4
	for size := uint32(32 * gidBytes); ; {
		gids := make([]uint32, size/gidBytes)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&gids[0])), uintptr(unsafe.Pointer(&size)), 0) //nolint:gosec // x/sys has no getter for this option
		if errno == unix.ERANGE { // size now says how much it takes
			continue
		} else if errno != 0 {
			return nil, os.NewSyscallError("getsockopt", errno)
		}
		groups := make([]int, size/gidBytes)
		for i := range groups {
			groups[i] = int(gids[i])
		}
		return groups, nil
	}
}

func loginUID(pid int) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", pid)) // absent without audit support
	uid, err := strconv.ParseInt(string(text), 10, 32)            // "unset" is past that range
	if err != nil {
		return -1
	}
	return int(uid)
}
