package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"holdfast/internal/wire"
)

func (p *program) jobPeriodicForceCommand() *cli.Command {
	return &cli.Command{
		Name:        "force",
		Usage:       "Launch a child of a periodic job now",
		Description: childHelp,
		ArgsUsage:   "JOB",
		Flags:       followFlags(waitFlag()),
		Action:      p.connected(jobPeriodicForce),
	}
}

func jobPeriodicForce(ctx context.Context, in *invocation) error {
	return in.launchChild(ctx, "launch", "Launched Job ID", func(ctx context.Context, parent object) (string, error) {
		var answer wire.Forced
		err := in.agent.Put(ctx, parent.jobRoute("/periodic/force"), nil, &answer)
		return answer.JobID, err
	})
}
