package server

import (
	"errors"
	"log"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// A bundle is a socket with one unread message, which names a run and carries its descriptors.
// systemd compares each descriptor that it is given with every one that it has, also at each
// daemon-reload, so storing one for a run in place of three is nine times less work.

const (
	// Up to this many runs that work is slight, and descriptors are stored as they are.
	maxUnbundled = 32
	// The kernel charges unread descriptors to the sender's real user, and past their limit that user's
	// unprivileged processes can pass none. This ID was -1 in 16 bits, so no user has it.
	bundlerUID = 65535
)

// asBundler sends with the real user of one thread changed. It fails for a keeper that is not root.
func asBundler(send func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own := os.Getuid()
	if err := setRealUser(bundlerUID); err != nil {
		return err
	}
	err := send()
	if err := setRealUser(own); err != nil {
		log.Panicf("cannot become uid %d again: %v", own, err) // or a task could be forked with the other
	}
	return err
}

// setRealUser is a raw call, since Go's would change every thread.
func setRealUser(uid int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := syscall.RawSyscall(unix.SYS_SETRESUID, uintptr(uid), unchanged, unchanged); errno != 0 {
		return os.NewSyscallError("setresuid", errno)
	}
	return nil
}

func bundle(run string, fds []int) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	if err := asBundler(func() error {
		return unix.Sendmsg(ends[1], []byte(run), unix.UnixRights(fds...), nil, unix.MSG_DONTWAIT)
	}); err != nil {
		_ = unix.Close(ends[0])
		return -1, err
	}
	return ends[0], nil
}

// unbundle returns copies of the descriptors, if they are that run's. The message stays, for the next keeper.
func unbundle(socket int, run string) ([]int, error) {
	const descriptorsOfARun, fdBytes = 3, 4
	name, control := make([]byte, len(run)+1), make([]byte, unix.CmsgSpace(descriptorsOfARun*fdBytes))
	named, carried, _, _, err := unix.Recvmsg(socket, name, control, unix.MSG_PEEK|unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	messages, err := unix.ParseSocketControlMessage(control[:carried])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if string(name[:named]) != run {
		closeAll(fds)
		return nil, errors.New("it is another run's")
	}
	return fds, err
}
