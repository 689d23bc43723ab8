package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/wire"
)

func (p *program) allocSignalCommand() *cli.Command {
	return &cli.Command{
		Name:      "signal",
		Usage:     "Send a signal to one task of an allocation, or to all",
		ArgsUsage: "ALLOC [TASK]",
		Flags: agentFlags(
			&cli.StringFlag{Name: "s", Value: "SIGKILL", Usage: "Send `SIGNAL` and not SIGKILL"},
			taskFlag(),
		),
		Action: p.connected(allocSignal),
	}
}

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "Choose `TASK`, in place of the argument"}
}

func allocSignal(ctx context.Context, in *invocation) error {
	signal := in.flags.String("s")
	if signal == "" {
		return in.misuse("-s is empty")
	}
	alloc, task, err := in.findAllocAndTask(ctx)
	if err != nil {
		return err
	}
	target := in.describeTasks(alloc, task)
	if err := in.agent.Put(ctx, allocOrderRoute(alloc.ID, alloc.Namespace, "signal"), api.AllocSignalRequest{Task: task, Signal: signal}, nil); err != nil {
		return fmt.Errorf("cannot signal %s: %w", target, err)
	}
	result := struct{ AllocID, Task, Signal string }{alloc.ID, task, signal}
	return in.show(result, func() { in.out.Linef("Sent %s to %s.", signal, target) })
}

func allocOrderRoute(id, namespace, order string) client.Route {
	return client.NewRoute("/v1/client/allocation/"+url.PathEscape(id)+"/"+order, namespace)
}

func (in *invocation) describeTasks(alloc *wire.Allocation, task string) string {
	if task == "" {
		return "the tasks of allocation " + in.id(alloc.ID)
	}
	return fmt.Sprintf("task %q of allocation %s", task, in.id(alloc.ID))
}
