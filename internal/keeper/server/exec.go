package server

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/cgroupfs"
	"holdfast/internal/keeper"
)

const maxExecOutput = 4 << 10

// visitor is a command that runs for a while inside a task.
type visitor struct {
	pid             int
	control, output *os.File
	ended           chan keeper.Exit
}

// exec runs a command in a run's cgroup and namespaces. As the keeper's child it is reaped, and
// held to its timeout, whatever becomes of the agent.
func (s *server) exec(request keeper.Exec) (*keeper.ExecResult, error) {
	v, err := s.admit(&request)
	if err != nil {
		return nil, err
	}
	defer v.control.Close()
	defer v.output.Close()
	deadline := time.Now().Add(request.Timeout)
	// Both are pollable, so these cannot fail.
	_, _ = v.control.SetDeadline(deadline), v.output.SetDeadline(deadline)
	output := make(chan []byte, 1)
	go func() {
		kept, _ := io.ReadAll(io.LimitReader(v.output, maxExecOutput)) // what came before an error counts
		_, _ = io.Copy(io.Discard, v.output)
		output <- kept
	}()
	_ = json.NewEncoder(v.control).Encode(request.Program) // a gate that has died shows in its exit
	verdict, _ := io.ReadAll(v.control)

	result := &keeper.ExecResult{StartError: string(verdict)}
	select {
	case exit := <-v.ended:
		if result.Code = exit.Code; exit.Signal != 0 {
			result.Code = 128 + int(exit.Signal)
		}
	case <-time.After(time.Until(deadline)):
		result.TimedOut = true
		s.mu.Lock()
		if s.visitors[v.pid] == v {
			v.kill()
		}
		s.mu.Unlock()
	}
	result.Output = string(<-output)
	return result, nil
}

// kill ends the visitor's process group. It must be unreaped, so that the ID is still its own.
func (v *visitor) kill() { _ = unix.Kill(-v.pid, sigkill) }

// admit forks a gate, and moves it into the run's cgroup.
func (s *server) admit(request *keeper.Exec) (*visitor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[request.Run]
	if r == nil || !r.Released || r.starting || r.Exit != nil || r.pidfd < 0 {
		return nil, fmt.Errorf("run %s is not running", request.Run)
	}
	v := &visitor{ended: make(chan keeper.Exit, 1)}
	output, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writeEnd.Close()
	if sandbox := request.Program.Sandbox; sandbox != nil {
		sandbox.JoinPID = r.Main.PID
	}
	v.output = output
	v.pid, v.control, err = forkGate([2]uintptr{writeEnd.Fd(), writeEnd.Fd()}, r.Pause.PID, &syscall.SysProcAttr{Setsid: true})
	if err == nil {
		s.visitors[v.pid] = v
		err = os.WriteFile(cgroupfs.Mount+r.Cgroup.Path+"/cgroup.procs", []byte(strconv.Itoa(v.pid)), 0)
	}
	if err != nil {
		_, _ = output.Close(), v.control.Close() // which ends the gate, if there is one
		return nil, err
	}
	return v, nil
}
