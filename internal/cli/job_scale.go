package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
)

func (p *program) jobScaleCommand() *cli.Command {
	return &cli.Command{
		Name:        "scale",
		Usage:       "Change the count of a job's group",
		Description: "GROUP may be left out if the job has only one.\n\n" + followHelp,
		ArgsUsage:   "JOB [GROUP] COUNT",
		Flags:       followFlags(&cli.Uint64Flag{Name: "check-index", Usage: "Scale only if the job's modify index is `INDEX`"}),
		Action:      p.onJob(jobScale),
	}
}

func jobScale(ctx context.Context, in *invocation, job object) error {
	last := in.args[len(in.args)-1]
	count, err := strconv.ParseInt(last, 10, 32)
	if err != nil || count < 0 {
		return in.misuse("COUNT is %q, and must be a whole number", last)
	}
	group := in.args[1]
	if len(in.args) == 2 {
		spec, err := in.readJob(ctx, job)
		if err != nil {
			return err
		}
		names := groupNames(spec)
		if len(names) != 1 {
			return fmt.Errorf("cannot scale job %q: it has the groups %s; name one before the count", job.id, shellWords(names))
		}
		group = names[0]
	}
	return in.sendAndFollow(ctx, job, jobOrder{
		verb: "scale", route: job.jobRoute("/scale"),
		body: api.ScalingRequest{
			Count: &count, Target: map[string]string{"Job": job.id, "Group": group}, JobModifyIndex: in.flags.Uint64("check-index"),
		},
		changed: fmt.Sprintf("has a count of %d in group %q", count, group), unchanged: fmt.Sprintf("has a count of %d in group %q already", count, group),
	})
}
