package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

func (p *program) allocLogsCommand() *cli.Command {
	return &cli.Command{
		Name:  "logs",
		Usage: "Print a task's output",
		Description: "ALLOC may be a job, for its newest running allocation. TASK is needed where there are several.\n" +
			"With -f, a job stands for all its tasks, or all copies of TASK, later ones included, until it\n" +
			"ends. If there are several, each line is labelled.\n" +
			"When both streams are shown, the task's stderr goes to stderr.",
		ArgsUsage: "ALLOC [TASK]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "f", Usage: "Follow until the task ends for good; shows both streams unless one is chosen"},
			&cli.BoolFlag{Name: "stdout", Usage: "Show stdout (the default)"},
			&cli.BoolFlag{Name: "stderr", Usage: "Show stderr"},
			&cli.BoolFlag{Name: "tail", Usage: "Start near the end: 10 lines before it, unless -n or -c says otherwise"},
			&cli.Int64Flag{Name: "n", Value: 10, Usage: "Start `LINES` before the end"},
			&cli.Int64Flag{Name: "c", Usage: "Start `BYTES` before the end"},
			&cli.BoolFlag{Name: "job", Usage: "Take ALLOC as a job, never as an allocation"},
			&cli.StringFlag{Name: "group", Usage: "With a job, choose among the allocations of `GROUP`"},
			taskFlag(),
		),
		Action: p.connected(allocLogs),
	}
}

func allocLogs(ctx context.Context, in *invocation) error {
	if in.flags.IsSet("n") && in.flags.IsSet("c") {
		return in.misuse("-n and -c exclude each other")
	}
	if in.flags.Int64("n") < 0 || in.flags.Int64("c") < 0 {
		return in.misuse("-n and -c cannot be negative")
	}
	found, err := findAllocOrJob(ctx, in)
	if err != nil {
		return err
	} else if found.kind == kindJob && in.flags.Bool("f") {
		return followJob(ctx, in, found)
	}
	alloc, err := readLogAlloc(ctx, in, found)
	if err != nil {
		return err
	}
	task, err := chooseLogTask(in, alloc)
	if err != nil {
		return err
	}

	var printed atomic.Bool
	readers, readCtx := errgroup.WithContext(ctx)
	streams := chooseStreams(in)
	for stream, to := range streams {
		readers.Go(func() error {
			return copyLog(readCtx, in, in.agent.Log(alloc.Namespace, alloc.ID, task, stream), func(frame api.StreamFrame) error {
				printed.Store(true)
				if in.json() {
					return in.out.JSONLine(logFrame{alloc.ID, task, stream, frame})
				}
				_, err := to.Write(frame.Data)
				return err
			})
		})
	}
	switch err := readers.Wait(); {
	case ctx.Err() != nil && in.flags.Bool("f"):
		// An interrupt is the ordinary way to stop following.
	case err != nil:
		return fmt.Errorf("cannot read the output of %s: %w", in.describeTasks(alloc, task), whyEnded(err))
	case !printed.Load() && streams["stderr"] == nil:
		in.notes.Linef("Task %q has no output to show on stdout. Try -stderr.", task)
	case !printed.Load():
		in.notes.Linef("Task %q has no output to show.", task)
	}
	return nil
}

// logFrame is a line of `alloc logs -json`.
type logFrame struct {
	AllocID, Task, Stream string
	api.StreamFrame
}

// chooseStreams maps the task's streams that are wanted to where each is printed.
func chooseStreams(in *invocation) map[string]*render.Printer {
	stdout, stderr := in.flags.Bool("stdout"), in.flags.Bool("stderr")
	switch {
	case stdout && stderr, !stdout && !stderr && in.flags.Bool("f"):
		return map[string]*render.Printer{"stdout": in.out, "stderr": in.notes}
	case stderr:
		return map[string]*render.Printer{"stderr": in.out}
	default:
		return map[string]*render.Printer{"stdout": in.out}
	}
}

func copyLog(ctx context.Context, in *invocation, log *client.Log, sink client.FrameSink) error {
	follow := in.flags.Bool("f")
	var err error
	switch {
	case in.flags.IsSet("c"):
		err = log.LastBytes(ctx, in.flags.Int64("c"), sink)
	case in.flags.IsSet("n"), in.flags.Bool("tail"):
		err = log.LastLines(ctx, in.flags.Int64("n"), sink)
	default:
		return log.Rest(ctx, follow, sink)
	}
	if err != nil || !follow {
		return err
	}
	return log.Rest(ctx, true, sink)
}

func findAllocOrJob(ctx context.Context, in *invocation) (object, error) {
	if in.flags.Bool("job") {
		return in.find(ctx, in.args[0], kindJob)
	}
	return in.find(ctx, in.args[0], kindAlloc, kindJob)
}

func findLogAlloc(ctx context.Context, in *invocation) (*wire.Allocation, error) {
	found, err := findAllocOrJob(ctx, in)
	if err != nil {
		return nil, err
	}
	return readLogAlloc(ctx, in, found)
}

// readLogAlloc reads an allocation or, given a job, its newest running one.
func readLogAlloc(ctx context.Context, in *invocation, found object) (_ *wire.Allocation, err error) {
	if found.kind == kindJob {
		if found, err = chooseLogAlloc(ctx, in, found); err != nil {
			return nil, err
		}
	}
	return in.readAlloc(ctx, found)
}

func chooseLogAlloc(ctx context.Context, in *invocation, job object) (object, error) {
	var allocs []wire.AllocationStub
	if _, err := in.agent.Get(ctx, job.jobRoute("/allocations"), &allocs); err != nil {
		return object{}, fmt.Errorf("cannot list the allocations of job %q: %w", job.id, err)
	}
	missing := "no allocation"
	if group := in.flags.String("group"); group != "" {
		missing += fmt.Sprintf(" of group %q", group)
		allocs = slices.DeleteFunc(allocs, func(a wire.AllocationStub) bool { return a.TaskGroup != group })
	}
	if len(allocs) == 0 {
		return object{}, fmt.Errorf("cannot read the output of job %q: it has %s; see `%s`", job.id, missing, in.commandFor("job status", job.namespace, job.id))
	}
	fitness := func(alloc wire.AllocationStub) (points int) {
		if alloc.TaskStates[in.taskArg()] != nil {
			points += 2
		}
		if alloc.ClientStatus == api.AllocClientStatusRunning {
			points++
		}
		return points
	}
	best := slices.MaxFunc(allocs, func(a, b wire.AllocationStub) int {
		return cmp.Or(cmp.Compare(fitness(a), fitness(b)), cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(b.Name, a.Name))
	})
	if len(allocs) > 1 {
		in.notes.Linef("Showing allocation %s (%s), one of %d.", in.id(best.ID), best.Name, len(allocs))
	}
	return object{kind: kindAlloc, id: best.ID, namespace: job.namespace}, nil
}

func chooseLogTask(in *invocation, alloc *wire.Allocation) (string, error) {
	if task := in.taskArg(); task != "" {
		return task, in.checkTask(alloc, task)
	}
	names := taskNames(alloc)
	if len(names) != 1 {
		return "", fmt.Errorf("cannot choose a task of allocation %s: name one of %s", in.id(alloc.ID), shellWords(names))
	}
	return names[0], nil
}
