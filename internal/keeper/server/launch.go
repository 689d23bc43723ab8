package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/cgroupfs"
	"holdfast/internal/keeper"
	"holdfast/internal/keeper/gate"
	"holdfast/internal/proc"
)

// Gates are this very program, even after its file has been replaced.
const selfExecutable = "/proc/self/exe"

var errDismissed = errors.New("this connection is not in control")

// validID accepts what is safe both as a file name and as a name in systemd's descriptor store.
func validID(id string) bool {
	return id != "" && len(id) <= 200 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func (s *server) prepare(agent *session, request keeper.Prepare) (*keeper.Run, error) {
	if !validID(request.Spec.ID) {
		return nil, fmt.Errorf("%q is not a run ID", request.Spec.ID)
	}
	s.retireStreams(request.Spec)
	r := &run{Run: keeper.Run{Version: keeper.Version, Spec: request.Spec}, pidfd: -1}
	r.streams = s.newStreams(request.Spec)
	for _, stream := range r.streams {
		stream.touch()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent != agent {
		r.closeStreams()
		return nil, errDismissed
	} else if s.runs[r.ID] != nil {
		r.closeStreams()
		return nil, fmt.Errorf("run %s exists", r.ID)
	}
	err := s.fork(r, request)
	if err == nil {
		err = s.save(r)
	}
	if err != nil {
		r.closeGate()
		s.drop(r)
		r.removeStreams()
		return nil, err
	}
	s.runs[r.ID] = r
	s.stored.add(r)
	return r.snapshot(), nil
}

// fork starts the run's pause process and gate. The lock keeps the reaper off them until they are known.
func (s *server) fork(r *run, request keeper.Prepare) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	files := []uintptr{null.Fd(), null.Fd(), null.Fd(), gate.ControlFD: 0}
	for i, stream := range r.streams {
		writeEnd, err := stream.create(request.UID)
		if err != nil {
			return err
		}
		defer unix.Close(writeEnd)
		files[1+i] = uintptr(writeEnd)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	files[gate.ControlFD] = uintptr(ends[1])
	_ = unix.SetNonblock(ends[0], true) // failing that, waiting for the gate takes a thread
	r.gate = os.NewFile(uintptr(ends[0]), "gate")

	start := func() (err error) {
		r.Main, err = s.spawn(r, selfExecutable, []string{"holdfast-keeper", gate.Argument}, files, &syscall.SysProcAttr{Setsid: true, PidFD: &r.pidfd})
		r.Signalled = r.Main
		return err
	}
	if request.Pause == "" {
		return start()
	}
	// A task that is PID 1 ignores its signal, and under an init "killed" looks like exit 128+n.
	// So the task is our child, in the namespace of a process that only waits.
	r.Pause, err = s.spawn(r, request.Pause, []string{"holdfast-pause"}, []uintptr{null.Fd(), null.Fd(), null.Fd()},
		&syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
	if err != nil {
		return err
	}
	return inPIDNamespace(r.Pause.PID, start)
}

func (s *server) spawn(r *run, program string, args []string, files []uintptr, attributes *syscall.SysProcAttr) (proc.Identity, error) {
	// One processor keeps the gate's runtime from starting threads that it has no use for.
	pid, err := syscall.ForkExec(program, args, &syscall.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: attributes})
	if err != nil {
		return proc.Identity{}, fmt.Errorf("cannot start %s: %w", program, err)
	}
	identity, err := proc.Identify(pid)
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // an unreaped child, so the PID is still its own
		return proc.Identity{}, err
	}
	s.children[pid] = r
	return identity, nil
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

// closeGate makes an unreleased gate exit.
func (r *run) closeGate() {
	if r.gate != nil {
		_ = r.gate.Close()
		r.gate = nil
	}
}

func (s *server) release(agent *session, request keeper.Release) (*keeper.Run, error) {
	r, control, err := s.markReleased(agent, request.Run)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	if request.Program.Sandbox != nil {
		request.Program.Sandbox.PausePID = r.Pause.PID
	}
	// The gate's end closes at exec. Anything that comes before is its last words.
	err = json.NewEncoder(control).Encode(request.Program)
	verdict, _ := io.ReadAll(control)

	s.mu.Lock()
	defer s.mu.Unlock()
	r.starting, r.StartError = false, string(verdict)
	if err != nil && r.StartError == "" {
		r.StartError = "it ended before it could be started"
	}
	s.announce(r)
	if r.Exit != nil {
		s.exits.Put(r)
	}
	return r.snapshot(), nil
}

// markReleased confirms that the gate is in its scope, and records that user code may run.
func (s *server) markReleased(agent *session, id string) (*run, *os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[id]
	if s.agent != agent {
		return nil, nil, errDismissed
	} else if r == nil || r.gate == nil || r.Exit != nil {
		return nil, nil, fmt.Errorf("run %s has no waiting gate", id)
	}
	var group cgroupfs.Ref
	for _, process := range []proc.Identity{r.Pause, r.Main} {
		if process.PID == 0 {
			continue
		}
		var err error
		if group, err = cgroupfs.Of(process.PID); err != nil {
			return nil, nil, err
		} else if name := path.Base(group.Path); name != r.Scope && name != "_"+r.Scope {
			return nil, nil, fmt.Errorf("process %d is in %s, not in %s", process.PID, group.Path, r.Scope)
		}
	}
	// Only now is the cgroup ours to kill.
	r.Cgroup, r.Released, r.StartedAt = group, true, time.Now()
	if err := s.save(r); err != nil {
		r.Released = false
		return nil, nil, err
	}
	s.oom.track(s.runs, r)
	control := r.gate
	r.gate, r.starting = nil, true
	return r, control, nil
}
