package cli

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
)

func (p *program) allocRestartCommand() *cli.Command {
	return &cli.Command{
		Name:        "restart",
		Usage:       "Restart one task of an allocation, or all that run",
		Description: "The restart costs no attempt of the task's restart policy.",
		ArgsUsage:   "ALLOC [TASK]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "all-tasks", Usage: "Also run again the tasks that have finished"},
			taskFlag(),
		),
		Action: p.connected(allocRestart),
	}
}

func allocRestart(ctx context.Context, in *invocation) error {
	all := in.flags.Bool("all-tasks")
	if all && in.taskArg() != "" {
		return in.misuse("-all-tasks and a task's name exclude each other")
	}
	alloc, task, err := in.findAllocAndTask(ctx)
	if err != nil {
		return err
	}
	target := in.describeTasks(alloc, task)
	if err := in.agent.Put(ctx, allocOrderRoute(alloc.ID, alloc.Namespace, "restart"), api.AllocationRestartRequest{TaskName: task, AllTasks: all}, nil); err != nil {
		return fmt.Errorf("cannot restart %s: %w", target, err)
	}
	result := struct {
		AllocID, Task string
		AllTasks      bool
	}{alloc.ID, task, all}
	return in.show(result, func() { in.out.Linef("Restarting %s.", target) })
}
