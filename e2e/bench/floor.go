package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"holdfast/units"
)

const (
	floorSlice = "floor.slice"
	// One at a time is a little slower, and more are no faster.
	floorParallel = 4
)

// floor is the least that can put each task in a scope: it has no store, folders, logs or API.
type floor struct {
	systemd *units.Manager
	tasks   map[string][]*exec.Cmd
}

func newFloor() *floor { return &floor{systemd: units.System(), tasks: map[string][]*exec.Cmd{}} }

func (f *floor) install(ctx context.Context) error { return f.systemd.Start(ctx, floorSlice) }

func (f *floor) submit(ctx context.Context, j job) error {
	var starts errgroup.Group
	starts.SetLimit(floorParallel)
	tasks := make([]*exec.Cmd, j.count)
	f.tasks[j.name] = tasks
	for i := range tasks {
		// A shell is the gate. Its PID is the task's ID in the notes.
		tasks[i] = exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", `read -r _ && NOMAD_ALLOC_ID=$$ exec /bin/bash "$0"`, j.script)
		starts.Go(func() error { return f.start(ctx, tasks[i], fmt.Sprintf("floor-%s-%d.scope", j.name, i)) })
	}
	return starts.Wait()
}

func (f *floor) start(ctx context.Context, task *exec.Cmd, scope string) error {
	gate, err := task.StdinPipe()
	if err != nil {
		return err
	}
	defer gate.Close()
	if err := task.Start(); err != nil {
		return err
	}
	if err := f.systemd.StartScope(ctx, units.Scope{
		Name: scope, Description: scope, Slice: floorSlice, PIDs: []int{task.Process.Pid}, KillSignal: syscall.SIGINT, StopTimeout: time.Second,
	}); err != nil {
		return err
	}
	_, err = gate.Write([]byte("\n"))
	return err
}

func (f *floor) stop(_ context.Context, j job) (err error) {
	for _, task := range f.tasks[j.name] {
		err = errors.Join(err, task.Process.Signal(os.Interrupt))
	}
	return err
}

func (*floor) settle(context.Context, job) error { return nil }

// restart does what a new agent must: it connects, lists the scopes, and finds the cgroup of each.
func (f *floor) restart(ctx context.Context) error {
	f.systemd.Close()
	f.systemd = units.System()
	scopes, err := f.systemd.ListLive(ctx, "floor-many-*.scope")
	for _, scope := range scopes {
		if _, err := f.systemd.ScopeCgroup(ctx, scope.Name); err != nil {
			return err
		}
	}
	return err
}

func (*floor) poke(_ context.Context, id string) error {
	pid, err := strconv.Atoi(id)
	if err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGUSR1)
}

func (*floor) list(context.Context, job) error { return errors.ErrUnsupported }

func (*floor) processes(context.Context) (map[string][]int, error) { return map[string][]int{}, nil }
