package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/urfave/cli/v2"

	"holdfast/internal/wire"
)

func (p *program) jobWaitCommand() *cli.Command {
	return &cli.Command{
		Name:  "wait",
		Usage: "Wait for a batch job to end, and exit with its result",
		Description: "It exits 0 only if the job succeeded. A failed job gives the exit code of its failed task, or 1 if\n" +
			"there is none; a stopped job gives 1. Restarts and reschedules are waited for.",
		ArgsUsage: "JOB",
		Flags:     agentFlags(timeoutFlag()),
		Action:    p.onJob(jobWait),
	}
}

// waitResult is the JSON of `job wait`.
type waitResult struct {
	ID, Namespace string
	// Outcome is empty if the wait ended first.
	Outcome  string
	ExitCode int
	Reasons  []string
}

func jobWait(ctx context.Context, in *invocation, job object) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	m := in.newMonitor("wait for", job)
	if err := cmp.Or(m.readSpec(ctx), m.begin(ctx)); err != nil {
		return fmt.Errorf("cannot wait for job %q: %w", job.id, whyEnded(err))
	}
	return m.awaitResult(ctx)
}

// awaitResult follows the job to its end, and returns any result but success as an error with its exit code.
func (m *monitor) awaitResult(ctx context.Context) error {
	if isParent(m.spec) {
		return fmt.Errorf("cannot wait for job %q: it only launches other jobs, and has no result of its own; wait for one of the children that `%s` lists",
			m.job.id, m.in.jobCommand("job status", m.job))
	}
	var last runView
	end, err := m.wait(ctx, func(v runView) verdict {
		switch last = v; {
		case !v.detail.Settled:
		case v.detail.Outcome != "":
			return verdict{state: runFinished}
		case !isBatch(m.spec) && !valueOf(m.spec.Stop):
			return verdict{runFailed, []string{fmt.Sprintf("a %s job runs until it is stopped, and has no result", valueOf(m.spec.Type))}}
		default:
			m.in.warn(v.obstacles()...)
		}
		return verdict{state: runWaiting}
	})
	result := waitResult{ID: m.job.id, Namespace: m.job.namespace, ExitCode: exitFailure, Reasons: orEmpty(end.reasons)}
	if end.state == runFinished {
		result.Outcome = last.detail.Outcome
	}
	switch result.Outcome {
	case "":
		err = m.conclude(end, err)
	case outcomeSucceeded:
		result.ExitCode = 0
		m.in.progress().Linef("Job %q succeeded.", m.job.id)
	case outcomeStopped:
		err = fmt.Errorf("cannot give a result for job %q: it was stopped; `%s` runs it again", m.job.id, m.in.jobCommand("job start", m.job))
	default:
		if code := last.detail.ExitCode; code > 0 && code <= math.MaxUint8 {
			result.ExitCode = code
		}
		result.Reasons = orEmpty(failedAllocs(last.allocs))
		reasons := append([]string{"it failed"}, result.Reasons...)
		err = cli.Exit(fmt.Sprintf("cannot complete job %q: %s\nSee the job with `%s`, and run it again with `%s`.",
			m.job.id, listReasons(reasons), m.in.jobCommand("job status", m.job), m.in.jobCommand("job start", m.job)), result.ExitCode)
	}
	return cmp.Or(err, m.in.show(result, func() {}))
}

func failedAllocs(allocs []wire.AllocationStub) (reasons []string) {
	for _, alloc := range allocs {
		if detail := alloc.Holdfast; detail.Current && detail.Outcome != "" && detail.Outcome != outcomeSucceeded {
			reasons = append(reasons, alloc.Name+": "+alloc.ClientDescription)
		}
	}
	return reasons
}
