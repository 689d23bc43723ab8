package node

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/lifecycle"
	"holdfast/internal/pace"
	"holdfast/internal/signals"
)

// ErrNotHere means that the node has no such allocation.
var ErrNotHere = errors.New("unknown allocation")

// Refusal is a request that the allocation's state does not allow.
type Refusal struct{ error }

// command runs an action in the loop on one task of an allocation or, if none is named, on all.
func (n *Node) command(ctx context.Context, allocID, taskName string, action func(*allocation, []*lifecycle.Task) error) error {
	if !pace.Await(ctx, n.reattached) {
		return ctx.Err()
	}
	refusal, err := ask(ctx, n, func() error {
		a := n.allocs[allocID]
		if a == nil {
			return ErrNotHere
		}
		tasks := a.Group.Tasks
		if taskName != "" {
			if tasks = []*lifecycle.Task{a.Group.Task(taskName)}; tasks[0] == nil {
				return Refusal{fmt.Errorf("the allocation has no task %q", taskName)}
			}
		}
		if err := action(a, tasks); err != nil {
			return Refusal{err}
		}
		return nil
	})
	return errors.Join(err, refusal)
}

// Signal signals the main process of one task or, if none is named, of each running task.
func (n *Node) Signal(ctx context.Context, allocID, taskName string, signal syscall.Signal, by string) error {
	var runs []string
	var link *keeperLink
	err := n.command(ctx, allocID, taskName, func(a *allocation, tasks []*lifecycle.Task) error {
		if link = n.link; link == nil {
			return errors.New("the keeper is not answering; try again")
		}
		for _, task := range tasks {
			if task.Phase == lifecycle.Running {
				runs = append(runs, task.Run.ID)
				n.decide(a, func(m *lifecycle.Machine) {
					m.Signalled(task, signal, lifecycle.Event{Type: api.TaskSignaling, Message: fmt.Sprintf("%s sent by %s", signals.Name(signal), by)})
				})
			}
		}
		if len(runs) == 0 {
			return fmt.Errorf("task %q is not running: %s", tasks[0].Name, tasks[0].Reason)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, run := range runs {
		err = errors.Join(err, link.do(n.ctx, func(ctx context.Context) error { return link.client.Signal(ctx, run, signal) }))
	}
	return err
}

// Restart restarts one task, or the running ones, or all. It returns once the disk has had the order.
func (n *Node) Restart(ctx context.Context, allocID, taskName string, all bool, by string) error {
	reason := "restart requested by " + by
	var stored func() bool
	err := n.command(ctx, allocID, taskName, func(a *allocation, tasks []*lifecycle.Task) (err error) {
		n.decide(a, func(m *lifecycle.Machine) {
			if taskName != "" {
				err = m.RestartTask(tasks[0], reason)
			} else {
				err = m.RestartGroup(all, reason)
			}
		})
		change := a.changes
		stored = func() bool { return a.attempted >= change }
		return err
	})
	if err != nil {
		return err
	}
	return n.await(ctx, stored)
}
