package cli

import (
	"context"
	"net/url"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/wire"
)

func (p *program) jobStartCommand() *cli.Command {
	return &cli.Command{
		Name:        "start",
		Usage:       "Run a stopped or finished job again",
		Description: followHelp,
		ArgsUsage:   "JOB",
		Flags:       followFlags(),
		Action:      p.onJob(jobStart),
	}
}

func jobStart(ctx context.Context, in *invocation, job object) error {
	return in.sendAndFollow(ctx, job, jobOrder{
		verb: "start", route: client.NewRoute(wire.StartPath+url.PathEscape(job.id), job.namespace),
		changed: "is started", unchanged: "has neither been stopped nor finished, and is left as it is",
	})
}
