package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
)

func (p *program) jobRevertCommand() *cli.Command {
	return &cli.Command{
		Name:        "revert",
		Usage:       "Submit an earlier version of a job as its next version",
		Description: followHelp,
		ArgsUsage:   "JOB VERSION",
		Flags:       followFlags(),
		Action:      p.onJob(jobRevert),
	}
}

func jobRevert(ctx context.Context, in *invocation, job object) error {
	version, err := strconv.ParseUint(in.args[1], 10, 64)
	if err != nil {
		return fmt.Errorf("cannot revert job %q: %q is not a version's number; `%s` lists them", job.id, in.args[1], in.jobCommand("job history", job))
	}
	return in.sendAndFollow(ctx, job, jobOrder{
		verb: "revert", route: job.jobRoute("/revert"), body: api.JobRevertRequest{JobID: job.id, JobVersion: version},
		changed: fmt.Sprintf("is reverted to version %d", version), unchanged: fmt.Sprintf("is the same as version %d already", version),
	})
}
