package server

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"holdfast/internal/keeper/gate"
)

// Gates are this very program, even after its file has been replaced.
const selfExecutable = "/proc/self/exe"

// discarded stands for /dev/null among a gate's outputs.
const discarded = ^uintptr(0)

// forkGate starts a gate, in the PID namespace of the pause process if one is given, and returns
// our end of its socket. The server's lock must be held, to keep the reaper off the gate until it is known.
func forkGate(outputs [2]uintptr, pausePID int, attributes *syscall.SysProcAttr) (int, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	var pid int
	start := func() (err error) {
		files := []uintptr{discarded, outputs[0], outputs[1], gate.ControlFD: uintptr(ends[1])}
		pid, err = spawn(selfExecutable, []string{"holdfast-keeper", gate.Argument}, files, attributes)
		return err
	}
	if err = unix.SetNonblock(ends[0], true); err == nil && pausePID == 0 {
		err = start()
	} else if err == nil {
		err = inPIDNamespace(pausePID, start)
	}
	if err != nil {
		_ = unix.Close(ends[0])
		return 0, nil, err
	}
	return pid, os.NewFile(uintptr(ends[0]), "gate"), nil
}

// forkPause starts PID 1 of a new namespace. A task that is PID 1 itself ignores its signal,
// and under an init "killed" looks like exit 128+n. So the task is our child, beside a process that only waits.
func forkPause(program string) (int, error) {
	return spawn(program, []string{"holdfast-pause"}, []uintptr{discarded, discarded, discarded},
		&syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
}

func spawn(program string, args []string, files []uintptr, attributes *syscall.SysProcAttr) (int, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	for i, file := range files {
		if file == discarded {
			files[i] = null.Fd()
		}
	}
	// One processor keeps the gate's runtime from starting threads that it has no use for.
	pid, err := syscall.ForkExec(program, args, &syscall.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: attributes})
	if err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", program, err)
	}
	return pid, nil
}

// inPIDNamespace runs fork on a thread whose children are born in pid's PID namespace.
func inPIDNamespace(pid int, fork func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		own, err := os.Open("/proc/self/ns/pid")
		if err != nil {
			result <- err
			return
		}
		defer own.Close()
		target, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", pid))
		if err != nil {
			result <- err
			return
		}
		defer target.Close()
		if err = os.NewSyscallError("setns", unix.Setns(int(target.Fd()), unix.CLONE_NEWPID)); err == nil {
			err = fork()
		}
		// A thread that cannot go back stays locked, and so ends with this goroutine.
		if unix.Setns(int(own.Fd()), unix.CLONE_NEWPID) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}
