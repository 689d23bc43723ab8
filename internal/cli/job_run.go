package cli

import (
	"cmp"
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
	source, err := in.parseJobSource()
	if err == nil {
		err = in.applyNamespace(source.Job)
	}
	if err != nil {
		return err
	}
	if in.flags.Bool("output") {
		return in.out.JSON(struct{ Job *api.Job }{source.Job})
	}
	problems, err := in.checkAndConnect(source.File)
	if err != nil {
		return err
	}

	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	run, err := in.submit(ctx, source, problems)
	if err != nil {
		return err
	}
	result, err := run.await(ctx)
	return cmp.Or(err, in.show(result, func() {}))
}

// submitted is a job that the agent has taken.
type submitted struct {
	monitor   *monitor
	answer    wire.Registered
	hasUpdate bool
	warnings  []string
}

// submit registers a job that has been checked, and whose problems have been shown.
func (in *invocation) submit(ctx context.Context, source jobSource, problems jobspec.Problems) (*submitted, error) {
	m := in.newMonitor("run", jobOfFile(source.File))
	run := &submitted{monitor: m, hasUpdate: hasUpdateBlock(source.Job)}
	request := api.JobRegisterRequest{
		Job: source.Job, Submission: source.submission, EnforceIndex: in.flags.IsSet("check-index"), JobModifyIndex: in.flags.Uint64("check-index"),
		PreserveCounts: in.flags.Bool("preserve-counts"), PreserveResources: in.flags.Bool("preserve-resources"),
	}
	err := m.begin(ctx)
	if err == nil {
		err = in.agent.Put(ctx, client.NewRoute("/v1/jobs", m.job.namespace), request, &run.answer)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run job %q: %w", m.job.id, whyEnded(err))
	}
	fromAgent := newWarnings(run.answer.Warnings, problems)
	in.warn(fromAgent...)
	run.warnings = append(problems.Warnings(), fromAgent...)
	if run.answer.Changed {
		in.progress().Linef("Job %q is registered.", m.job.id)
	} else {
		in.progress().Linef("Job %q is unchanged.", m.job.id)
	}
	// The monitor must expect what the agent does, defaults included.
	m.spec = source.Job
	jobspec.Normalize(m.spec)
	return run, nil
}

// await follows the job to a verdict. The result says whether it changed, even if the wait fails.
func (s *submitted) await(ctx context.Context) (runResult, error) {
	m := s.monitor
	if m.in.flags.Bool("preserve-counts") {
		if err := m.readSpec(ctx); err != nil {
			return m.result(s.answer, verdict{state: runWaiting}, s.warnings), m.conclude(verdict{}, err)
		}
	}
	return m.await(ctx, s.answer, s.hasUpdate || hasChecks(m.spec), s.warnings)
}
