package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strconv"
)

// agent is a running `holdfast agent`.
type agent struct {
	cmd    *exec.Cmd
	output bytes.Buffer // safe to read once exited is closed
	exited chan struct{}
}

// startAgent returns once the agent answers.
func (s *stage) startAgent(ctx context.Context) error {
	argv := []string{"holdfast", "agent", "-instance", s.instance.Name, "-data-dir", s.dataDir()}
	prompt(quote(argv) + " &")
	a := &agent{cmd: s.command(context.WithoutCancel(ctx), argv...), exited: make(chan struct{})}
	a.cmd.Stdout, a.cmd.Stderr = &a.output, &a.output
	if err := a.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = a.cmd.Wait() // it only ever ends by force or by failing
		close(a.exited)
	}()
	s.agent = a
	return poll(ctx, func() (bool, error) {
		select {
		case <-a.exited:
			s.agent = nil
			return false, fmt.Errorf("the agent ended (%v):\n%s", a.cmd.ProcessState, &a.output)
		default:
			return s.command(ctx, "holdfast", "node", "status").Run() == nil, nil
		}
	})
}

// killAgent returns once the agent is dead.
func (s *stage) killAgent() {
	prompt("kill -KILL " + strconv.Itoa(s.agent.cmd.Process.Pid))
	_ = s.agent.cmd.Process.Kill() // it may have ended already
	<-s.agent.exited
	s.agent = nil
}
