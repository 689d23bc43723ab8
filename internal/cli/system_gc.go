package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"
)

func (p *program) systemGCCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "Collect the garbage now, whatever its age",
		Description: "Allocations that have ended are removed with their folders and logs, and so are finished children,\n" +
			"whose results `holdfast job wait` can then no longer give. Nothing that runs is touched.",
		Flags:  agentFlags(),
		Action: p.connected(systemGC),
	}
}

func systemGC(ctx context.Context, in *invocation) error {
	if err := in.agent.Put(ctx, "/v1/system/gc", nil, nil); err != nil {
		return fmt.Errorf("cannot collect the garbage: %w", err)
	}
	return in.show(struct{}{}, func() { in.out.Linef("The garbage is collected.") })
}
