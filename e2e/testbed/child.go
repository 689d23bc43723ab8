package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// child is a host process that the kernel kills when the harness dies.
type child struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

func startChild(cmd *exec.Cmd) (*child, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setsid = true // Ctrl-C is for the harness to handle.

	c := &child{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			c.err = cmd.Wait()
			close(c.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, withRemedy(err)
	}
	return c, nil
}

func (c *child) exited() <-chan struct{} { return c.done }

func (c *child) kill() error {
	if err := c.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-c.done:
		return nil
	case <-time.After(controlTimeout):
		return fmt.Errorf("process %d is still there %v after SIGKILL", c.cmd.Process.Pid, controlTimeout)
	}
}

// runOnHost runs a program to its end, and puts its output in the error.
func runOnHost(ctx context.Context, name string, args ...string) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	c, err := startChild(cmd)
	if err != nil {
		return err
	}
	if <-c.done; c.err != nil {
		const tailBytes = 4096
		tail := output.Bytes()[max(0, output.Len()-tailBytes):]
		return fmt.Errorf("%s: %w\n%s", name, errors.Join(ctx.Err(), c.err), tail)
	}
	return nil
}

// requirePrograms is for those that are run through another program, which
// would report their absence less clearly.
func requirePrograms(names ...string) error {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			return withRemedy(err)
		}
	}
	return nil
}

func withRemedy(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w; run scripts/install-test-deps", err)
	}
	return err
}
