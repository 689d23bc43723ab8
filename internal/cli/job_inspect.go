package cli

import (
	"context"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
)

func (p *program) jobInspectCommand() *cli.Command {
	return &cli.Command{
		Name:        "inspect",
		Usage:       "Print a registered job as JSON, with its defaults filled in",
		Description: "The job is wrapped in {\"Job\": …}, which -json leaves out. `holdfast job run` reads both forms.",
		ArgsUsage:   "JOB",
		Flags:       agentFlags(versionFlag(), templateFlag()),
		Action:      p.onJob(jobInspect),
	}
}

func jobInspect(ctx context.Context, in *invocation, job object) error {
	var spec *api.Job
	if in.flags.IsSet("version") {
		history, err := in.readVersions(ctx, job)
		if err != nil {
			return err
		}
		spec = history.Versions[0]
	} else {
		var err error
		if spec, err = in.readJob(ctx, job); err != nil {
			return err
		}
	}
	return in.show(spec, func() {
		_ = in.out.JSON(struct{ Job *api.Job }{spec}) // it came as JSON, and the printer keeps a failed write
	})
}
