package main

import (
	"fmt"
	"log"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"holdfast/internal/sdnotify"
)

// An abstract socket is within reach of an exec task, which sees neither the host's files nor its own cgroup's name.
func address() unix.Sockaddr { return &unix.SockaddrUnix{Name: "@witness"} }

// collect tells each caller the name of its cgroup, and hands it the notes to append to.
func collect(file string, synced bool) error {
	flags := unix.O_WRONLY | unix.O_APPEND | unix.O_CREAT
	if synced {
		flags |= unix.O_SYNC
	}
	notes, err := unix.Open(file, flags, 0o644)
	if err != nil {
		return fmt.Errorf("cannot open %s: %w", file, err)
	}
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	if err != nil {
		return err
	} else if err := unix.Bind(listener, address()); err != nil {
		return err
	} else if err := unix.Listen(listener, 4096); err != nil {
		return err
	} else if err := sdnotify.Send("READY=1"); err != nil {
		return err
	}
	for {
		caller, _, err := unix.Accept(listener)
		if err == nil {
			err = answer(caller, notes)
			_ = unix.Close(caller)
		}
		if err != nil {
			log.Print(err) // the caller may have been killed
		}
	}
}

func answer(caller, notes int) error {
	peer, err := unix.GetsockoptUcred(caller, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return err
	}
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", peer.Pid))
	if err != nil {
		return err
	}
	_, group, _ := strings.Cut(string(groups), "0::")
	return unix.Sendmsg(caller, []byte(path.Base(strings.TrimSpace(group))), unix.UnixRights(notes), nil, unix.MSG_NOSIGNAL)
}

func enrol() (run string, notes *os.File, err error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	if err != nil {
		return "", nil, err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, address()); err != nil {
		return "", nil, fmt.Errorf("cannot reach the collector: %w", err)
	}
	name, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	length, controlLength, _, _, err := unix.Recvmsg(fd, name, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return "", nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLength])
	if err != nil || len(messages) != 1 {
		return "", nil, fmt.Errorf("the collector sent no file (%v)", err) //nolint:errorlint // it may be nil
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return "", nil, err
	}
	return string(name[:length]), os.NewFile(uintptr(fds[0]), "notes"), nil
}
