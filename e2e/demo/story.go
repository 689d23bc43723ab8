package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"holdfast/internal/allocdir"
	"holdfast/internal/wire"
)

func (s *stage) tellStory(ctx context.Context, examples string) error {
	job, manager := "hello", "the machine's"
	if s.instance.User { // the exec driver needs root
		job, manager = "clock", "your user's"
	}
	var before, after wire.Task
	for _, step := range []func() error{
		func() error {
			say("Start an agent on %s systemd, under a name of its own.", manager)
			prompt("export " + s.address())
			return s.startAgent(ctx)
		},
		func() error {
			say("Run a Nomad job. Its task gets a systemd scope.")
			return s.show(ctx, "holdfast", "job", "run", filepath.Join(examples, job+".nomad.hcl"))
		},
		func() (err error) {
			before, err = s.showTask(ctx)
			return err
		},
		func() error {
			say("Kill the agent. The task runs on, and its output is still kept.")
			s.killAgent()
			return s.awaitOutput(ctx, before)
		},
		func() error { return s.show(ctx, s.systemctl("status", "--lines=0", before.Scope)...) },
		func() error {
			say("Start a new agent. It finds the scope again.")
			return s.startAgent(ctx)
		},
		func() (err error) {
			if after, err = s.showTask(ctx); err != nil {
				return err
			}
			return s.awaitReattach(ctx, before, &after)
		},
		func() error { return s.show(ctx, "holdfast", "alloc", "logs", after.AllocID[:8]) },
		func() error {
			say("Same process: PID %d before the kill, PID %d after reattach. The new agent can stop it.", before.PID, after.PID)
			return s.show(ctx, "holdfast", "job", "stop", job)
		},
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) showTask(ctx context.Context) (wire.Task, error) {
	if err := s.show(ctx, "holdfast", "ps"); err != nil {
		return wire.Task{}, err
	}
	return s.task(ctx)
}

func (s *stage) task(ctx context.Context) (wire.Task, error) {
	output, err := s.command(ctx, "holdfast", "ps", "-json").Output()
	if err != nil {
		return wire.Task{}, fmt.Errorf("holdfast ps -json: %w", err)
	}
	var list wire.TaskList
	if err := json.Unmarshal(output, &list); err != nil {
		return wire.Task{}, err
	}
	if len(list.Tasks) != 1 {
		return wire.Task{}, fmt.Errorf("holdfast ps lists %d tasks, not one", len(list.Tasks))
	}
	return list.Tasks[0], nil
}

// awaitReattach waits until the agent has checked the task, since until then it only repeats its records.
func (s *stage) awaitReattach(ctx context.Context, before wire.Task, after *wire.Task) error {
	return poll(ctx, func() (done bool, err error) {
		if *after, err = s.task(ctx); err != nil {
			return false, err
		}
		if after.PID != before.PID || after.State != "running" {
			return false, fmt.Errorf("the task did not survive: it had PID %d, and is now %s with PID %d", before.PID, after.State, after.PID)
		}
		return !after.ReattachedAt.IsZero(), nil
	})
}

// awaitOutput waits until the task's log has grown.
func (s *stage) awaitOutput(ctx context.Context, task wire.Task) error {
	logs := allocdir.For(s.dataDir(), s.instance.SecretsDir(), task.AllocID).Logs(task.Task, "stdout")
	path := filepath.Join(logs.Dir, logs.Name(0))
	first, err := os.Stat(path)
	if err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		now, err := os.Stat(path)
		return err == nil && now.Size() > first.Size(), err
	})
}

func poll(ctx context.Context, condition func() (bool, error)) error {
	for {
		if done, err := condition(); done || err != nil {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
