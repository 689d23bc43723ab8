package cli

import (
	"context"

	"github.com/urfave/cli/v2"
)

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "List the jobs, or show a job, an allocation or a node",
		ArgsUsage: "[ID]",
		Flags:     agentFlags(shortFlag(), templateFlag()),
		Action:    p.connected(status),
	}
}

func shortFlag() cli.Flag {
	return &cli.BoolFlag{Name: "short", Usage: "Show only the main facts"}
}

func status(ctx context.Context, in *invocation) error {
	if len(in.args) == 0 {
		return listJobs(ctx, in)
	}
	found, err := in.find(ctx, in.args[0], kindJob, kindAlloc, kindNode)
	if err != nil {
		return in.withNodeWarnings(ctx, err)
	}
	switch found.kind {
	case kindJob:
		return showJob(ctx, in, found)
	case kindAlloc:
		in.warnOfNode(ctx)
		return showAlloc(ctx, in, found)
	default:
		return showNode(ctx, in, found.id)
	}
}
