package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// os/signal does not say who sent a signal. So a handler in assembly writes the start of the kernel's siginfo to this pipe.
var signalPipe int64 //nolint:unused // the handler reads it

const infoSize = 24

func handlerAddress() uintptr

type caught struct {
	signal syscall.Signal
	sender int
}

func (c caught) from() string {
	if c.sender == 0 {
		return "outside its PID namespace"
	}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", c.sender)) // it may have ended
	return strings.TrimSpace(fmt.Sprintf("PID %d %s", c.sender, name))
}

func catchSignals() (<-chan caught, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	signalPipe = int64(ends[1])
	// The runtime's own action for SIGTERM has the flags and the way back that a handler needs.
	var action struct{ handler, flags, restorer, mask uintptr }
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTERM), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0); errno != 0 {
		return nil, errno
	}
	action.handler = handlerAddress()
	for _, signal := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGPIPE} {
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0); errno != 0 {
			return nil, errno
		}
	}
	signals := make(chan caught)
	go func() {
		pipe := os.NewFile(uintptr(ends[0]), "signals")
		for info := make([]byte, infoSize); ; {
			if _, err := pipe.Read(info); err != nil {
				panic(err)
			}
			signals <- caught{syscall.Signal(binary.NativeEndian.Uint32(info)), int(binary.NativeEndian.Uint32(info[16:]))}
		}
	}()
	return signals, nil
}
