package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/jobspec"
	"holdfast/internal/wire"
)

const (
	// steadyFor is how long new services must stay up, so that one that dies at once is not called running.
	steadyFor = 250 * time.Millisecond
	// mostReasons keeps a large group that fails in one way from filling the screen.
	mostReasons = 5
)

func (p *program) jobRunCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "Submit a job, and wait until its tasks run",
		Description: jobFileHelp + "\n\n" +
			"It exits 0 when the tasks run (for batch, have started), 2 when work cannot be placed, and 1\n" +
			"when a task fails. The job stays registered in each case, and when the wait is interrupted.",
		ArgsUsage: "FILE",
		Flags: agentFlags(jobFileFlags(
			&cli.BoolFlag{Name: "detach", Usage: "Return once the job is recorded"},
			&cli.BoolFlag{Name: "output", Usage: "Print the job as JSON, and neither check nor submit it"},
			&cli.Uint64Flag{Name: "check-index", Usage: "Submit only if the job's modify index is `INDEX`; 0 means only if it is new"},
			timeoutFlag(),
		)...),
		Action: p.local(jobRun),
	}
}

// runResult is the JSON of `job run`.
type runResult struct {
	ID, Namespace, EvalID string
	JobModifyIndex        uint64
	Changed               bool
	Finished              string `json:",omitempty"`
	Result                runState
	Reasons               []string
	Warnings              []string
}

func jobRun(ctx context.Context, in *invocation) error {
	file, err := in.parseJobFile()
	if err != nil {
		return err
	}
	if err := in.applyNamespace(file.Job); err != nil {
		return err
	}
	if in.flags.Bool("output") {
		return in.out.JSON(struct{ Job *api.Job }{file.Job})
	}
	problems := file.Check()
	in.warn(problems.Warnings()...)
	if err := cmp.Or(badJobFile(problems.Err()), in.connect()); err != nil {
		return err
	}

	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	monitor := runMonitor{
		in:     in,
		spec:   file.Job,
		job:    object{kind: kindJob, id: jobID(file.Job), namespace: cmp.Or(valueOf(file.Job.Namespace), api.DefaultNamespace)},
		events: eventLog{},
	}
	answer, err := monitor.submit(ctx)
	if err != nil {
		return fmt.Errorf("cannot run job %q: %w", monitor.job.id, whyEnded(err))
	}
	fromAgent := newWarnings(answer.Warnings, problems)
	in.warn(fromAgent...)

	// The monitor must expect what the agent does, defaults included.
	jobspec.Normalize(monitor.spec)
	end, err := monitor.follow(ctx, answer)
	if err != nil {
		err = fmt.Errorf("cannot wait for job %q: %w\n%s", monitor.job.id, whyEnded(err), monitor.advice())
	} else {
		err = monitor.conclude(end)
	}
	return cmp.Or(err, in.show(runResult{
		ID: monitor.job.id, Namespace: monitor.job.namespace, EvalID: answer.EvalID, JobModifyIndex: answer.JobModifyIndex,
		Changed: answer.Changed, Finished: answer.Finished, Result: end.state, Reasons: orEmpty(end.reasons),
		Warnings: orEmpty(append(problems.Warnings(), fromAgent...)),
	}, func() {}))
}

// runMonitor submits a job and follows it until there is a verdict.
type runMonitor struct {
	in     *invocation
	spec   *api.Job
	job    object
	events eventLog
}

func (m *runMonitor) submit(ctx context.Context) (wire.Registered, error) {
	var answer wire.Registered
	if !m.in.flags.Bool("detach") {
		before, err := m.in.allocsBefore(ctx, m.job.namespace, m.job)
		if err != nil {
			return answer, err
		}
		m.events.add(before)
	}
	request := api.JobRegisterRequest{Job: m.spec, EnforceIndex: m.in.flags.IsSet("check-index"), JobModifyIndex: m.in.flags.Uint64("check-index")}
	err := m.in.agent.Put(ctx, client.NewRoute("/v1/jobs", m.job.namespace), request, &answer)
	return answer, err
}

func (m *runMonitor) follow(ctx context.Context, answer wire.Registered) (verdict, error) {
	if answer.Changed {
		m.in.progress().Linef("Job %q is registered.", m.job.id)
	} else {
		m.in.progress().Linef("Job %q is unchanged.", m.job.id)
	}
	detach := m.in.flags.Bool("detach")
	switch {
	case answer.Finished == outcomeFailed && !isBatch(m.spec) && !detach:
		return verdict{runFailed, []string{"it failed earlier, and an unchanged job is not run again; change it, or purge it first"}}, nil
	case answer.Finished != "":
		return verdict{runFinished, []string{answer.Finished + " earlier, and is not run again"}}, nil
	case detach:
		return verdict{state: runRegistered}, nil
	default:
		return m.wait(ctx)
	}
}

func (m *runMonitor) wait(ctx context.Context) (verdict, error) {
	watch := m.in.agent.Watch()
	var fresh []taskEvent
	var upSince time.Time
	for {
		view := runView{job: m.spec}
		// In this order, the allocations are at least as new as the word that the job is settled.
		err := watch.Read(ctx, m.job.jobDetailRoute(), &view.detail)
		if err == nil {
			err = watch.Read(ctx, m.job.jobRoute("/allocations"), &view.allocs)
		}
		if client.IsNotFound(err) {
			return verdict{runFailed, []string{"it was purged before its tasks ran"}}, nil
		} else if err != nil {
			return verdict{state: runWaiting}, err
		}
		events := m.events.add(view.allocs)
		m.in.printEvents(events)
		fresh = append(fresh, events...)
		view.fresh, view.now = fresh, time.Now()

		var limit time.Duration
		switch end := view.judge(); {
		case end.state == runWaiting:
			upSince = time.Time{}
		case end.state == runStarted && len(fresh) > 0 && !isBatch(m.spec):
			upSince = cmp.Or(upSince, view.now)
			if limit = steadyFor - view.now.Sub(upSince); limit <= 0 {
				return end, nil
			}
		default:
			return end, nil
		}
		if err := watch.Wait(ctx, limit); err != nil {
			return verdict{state: runWaiting}, err
		}
	}
}

// conclude prints a good verdict, and returns a bad one as an error with its exit code.
func (m *runMonitor) conclude(end verdict) error {
	switch end.state {
	case runFailed:
		return m.failure("run", end.reasons, exitFailure)
	case runUnplaced:
		return m.failure("place", end.reasons, exitUnplaced)
	case runStarted:
		verb := "is running"
		if isBatch(m.spec) {
			verb = "has started"
		}
		m.in.progress().Linef("Job %q %s: %s.", m.job.id, verb, end.reasons[0])
	case runFinished:
		m.in.progress().Linef("Job %q has finished: %s.", m.job.id, end.reasons[0])
	default:
		for _, reason := range end.reasons {
			m.in.progress().Linef("Job %q: %s.", m.job.id, reason)
		}
	}
	return nil
}

func (m *runMonitor) failure(verb string, reasons []string, code int) error {
	shown := make([]string, min(len(reasons), mostReasons))
	for i := range shown {
		shown[i] = render.Clean(reasons[i])
	}
	if more := len(reasons) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return cli.Exit(fmt.Sprintf("cannot %s job %q: %s\n%s", verb, m.job.id, strings.Join(shown, "\n  "), m.advice()), code)
}

func (m *runMonitor) advice() string {
	return fmt.Sprintf("See the job with `%s`, and stop it with `%s`.",
		m.in.commandFor("job status", m.job.namespace, m.job.id), m.in.commandFor("job stop", m.job.namespace, m.job.id))
}
