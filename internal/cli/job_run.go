package cli

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/jobspec"
	"holdfast/internal/wire"
)

const followHelp = "It exits 0 when the tasks run (for batch, have started), 2 when work cannot be placed, and 1\n" +
	"when a task fails. If allocations are replaced, or the job has an update block or checks, its\n" +
	"deployment decides: 0 when it is successful or waits only for promotion, and 1 when it fails.\n" +
	"The job stays registered in each case, and when the wait is interrupted."

func (p *program) jobRunCommand() *cli.Command {
	return &cli.Command{
		Name:        "run",
		Usage:       "Submit a job, and wait until its tasks run",
		Description: jobFileHelp + "\n\n" + followHelp,
		ArgsUsage:   "FILE",
		Flags: followFlags(jobFileFlags(
			&cli.BoolFlag{Name: "output", Usage: "Print the job as JSON, and neither check nor submit it"},
			&cli.Uint64Flag{Name: "check-index", Usage: "Submit only if the job's modify index is `INDEX`; 0 means only if it is new"},
			&cli.BoolFlag{Name: "preserve-counts", Usage: "Keep the counts that the registered job's groups have"},
			&cli.BoolFlag{Name: "preserve-resources", Usage: "Keep the resources that the registered job's tasks have"},
		)...),
		Action: p.local(jobRun),
	}
}

func jobRun(ctx context.Context, in *invocation) error {
	file, err := in.parseJobFileInNamespace()
	if err != nil {
		return err
	}
	if in.flags.Bool("output") {
		return in.out.JSON(struct{ Job *api.Job }{file.Job})
	}
	problems, err := in.checkAndConnect(file)
	if err != nil {
		return err
	}

	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	m := in.newMonitor("run", jobOfFile(file))
	request := api.JobRegisterRequest{
		Job: file.Job, EnforceIndex: in.flags.IsSet("check-index"), JobModifyIndex: in.flags.Uint64("check-index"),
		PreserveCounts: in.flags.Bool("preserve-counts"), PreserveResources: in.flags.Bool("preserve-resources"),
	}
	var answer wire.Registered
	if err = m.begin(ctx); err == nil {
		err = in.agent.Put(ctx, client.NewRoute("/v1/jobs", m.job.namespace), request, &answer)
	}
	if err != nil {
		return fmt.Errorf("cannot run job %q: %w", m.job.id, whyEnded(err))
	}
	fromAgent := newWarnings(answer.Warnings, problems)
	in.warn(fromAgent...)
	if answer.Changed {
		in.progress().Linef("Job %q is registered.", m.job.id)
	} else {
		in.progress().Linef("Job %q is unchanged.", m.job.id)
	}

	// The monitor must expect what the agent does, defaults and kept counts included.
	hasUpdate := hasUpdateBlock(file.Job)
	m.spec = file.Job
	jobspec.Normalize(m.spec)
	if request.PreserveCounts {
		if err := m.readSpec(ctx); err != nil {
			return m.conclude(verdict{}, err)
		}
	}
	return m.follow(ctx, answer, hasUpdate || hasChecks(m.spec), append(problems.Warnings(), fromAgent...))
}
