package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// Values of -batch-wait and -on-error.
const (
	choiceAsk  = "ask"
	choiceFail = "fail"
)

func (p *program) jobRestartCommand() *cli.Command {
	return &cli.Command{
		Name:  "restart",
		Usage: "Restart or replace a job's running allocations, a batch at a time",
		Description: "Each batch must run again before the next begins. A restart costs no attempt, and makes no\n" +
			"deployment. If the command is interrupted, the remaining batches are left alone.",
		ArgsUsage: "JOB",
		Flags: agentFlags(
			&cli.StringSliceFlag{Name: "group", Usage: "Restart only the allocations of `GROUP`; may be repeated"},
			&cli.StringSliceFlag{Name: "task", Usage: "Restart only `TASK`; may be repeated"},
			&cli.BoolFlag{Name: "all-tasks", Usage: "Also run again the tasks that have finished"},
			&cli.BoolFlag{Name: "reschedule", Usage: "Replace the allocations with new ones"},
			&cli.BoolFlag{Name: "no-shutdown-delay", Usage: "With -reschedule, skip the shutdown_delay of groups and tasks"},
			&cli.StringFlag{Name: "batch-size", Value: "1", Usage: "Take `N` allocations at a time, or N% of them; 1 by default"},
			&cli.StringFlag{Name: "batch-wait", Value: "0", Usage: "Pause for `DURATION` between batches, or with \"ask\", for your word"},
			&cli.StringFlag{Name: "on-error", Value: choiceAsk, Usage: "After a failed batch, `ACTION` is \"ask\" (the default) or \"fail\""},
			&cli.BoolFlag{Name: "yes", Usage: "Answer yes to every question, also whether to go on after a failed batch"},
			timeoutFlag(),
		),
		Action: p.onJob(jobRestart),
	}
}

// restartResult is the JSON of `job restart`. It lists IDs of allocations.
type restartResult struct {
	ID, Namespace                string
	Restarted, Failed, Untouched []string
}

// restartPace is how `job restart` divides and spaces its work.
type restartPace struct {
	size    int
	percent bool
	pause   time.Duration
	ask     bool
}

func readRestartPace(in *invocation) (pace restartPace, err error) {
	number, percent := strings.CutSuffix(in.flags.String("batch-size"), "%")
	pace.percent = percent
	if pace.size, err = strconv.Atoi(number); err != nil || pace.size < 1 || percent && pace.size > 100 {
		return pace, in.misuse("-batch-size must be a number from 1 up, or from 1%% to 100%%")
	}
	wait := in.flags.String("batch-wait")
	if pace.ask = wait == choiceAsk; pace.ask {
		if !in.flags.Bool("yes") && !render.IsTerminal(in.stdin) {
			return pace, in.misuse("-batch-wait=ask needs a terminal")
		}
	} else if pace.pause, err = time.ParseDuration(wait); err != nil || pace.pause < 0 {
		return pace, in.misuse("-batch-wait must be a duration such as 10s, or \"ask\"")
	}
	return pace, nil
}

func (p restartPace) batchSize(total int) int {
	if p.percent {
		return (total*p.size + 99) / 100
	}
	return p.size
}

func (p restartPace) rest(ctx context.Context, in *invocation) error {
	if p.ask {
		return in.confirm(ctx, "Go on with the next batch?")
	}
	if p.pause > 0 {
		in.progress().Linef("Waiting %s before the next batch.", p.pause)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(p.pause):
		return nil
	}
}

func checkRestartFlags(in *invocation) error {
	if action := in.flags.String("on-error"); action != choiceAsk && action != choiceFail {
		return in.misuse("-on-error must be \"ask\" or \"fail\"")
	}
	if in.flags.Bool("no-shutdown-delay") && !in.flags.Bool("reschedule") {
		return in.misuse("-no-shutdown-delay needs -reschedule")
	}
	return cmp.Or(in.exclusive("task", "all-tasks"), in.exclusive("task", "reschedule"))
}

func jobRestart(ctx context.Context, in *invocation, job object) error {
	pace, err := readRestartPace(in)
	if err := cmp.Or(err, checkRestartFlags(in)); err != nil {
		return err
	}
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	m := in.newMonitor("restart", job)
	left, err := chooseAllocsToRestart(ctx, m)
	if err != nil {
		return fmt.Errorf("cannot restart job %q: %w", job.id, whyEnded(err))
	}

	result := restartResult{ID: job.id, Namespace: job.namespace, Restarted: []string{}, Failed: []string{}}
	size, total := pace.batchSize(len(left)), len(left)
	for len(left) > 0 && err == nil {
		batch := left[:min(size, len(left))]
		left = left[len(batch):]
		if failure := restartBatch(ctx, m, batch); failure == nil {
			result.Restarted = append(result.Restarted, batch...)
		} else {
			result.Failed = append(result.Failed, batch...)
			in.notes.Labelled(render.Red, "Failed:", failure.Error())
			if len(left) > 0 && (in.flags.String("on-error") == choiceFail || ctx.Err() != nil || in.confirm(ctx, "Go on all the same?") != nil) {
				break
			}
		}
		if len(left) > 0 {
			err = pace.rest(ctx, in)
		}
	}
	result.Untouched = left
	if len(result.Restarted) == total {
		in.progress().Linef("Job %q is restarted: %s.", job.id, english.Plural(total, "allocation", ""))
		return in.show(result, func() {})
	}
	cause := "a batch failed"
	if err != nil {
		cause = whyEnded(err).Error()
	}
	return cmp.Or(fmt.Errorf("cannot restart job %q: %s; of %s, %d came back and %d untouched\n%s", job.id, cause,
		english.Plural(total, "allocation", ""), len(result.Restarted), len(left), m.advice()), in.show(result, func() {}))
}

// chooseAllocsToRestart returns IDs, in the order of the allocations' names.
func chooseAllocsToRestart(ctx context.Context, m *monitor) ([]string, error) {
	if err := m.readSpec(ctx); err != nil {
		return nil, err
	}
	groups, tasks := m.in.flags.StringSlice("group"), m.in.flags.StringSlice("task")
	all := groupNames(m.spec)
	if len(groups) == 0 {
		groups = all
	}
	var known []string
	for _, group := range groups {
		if !slices.Contains(all, group) {
			return nil, fmt.Errorf("it has no group %q, only %s", group, shellWords(all))
		}
		for _, task := range groupTasks(m.spec, group) {
			known = append(known, task.Name)
		}
	}
	for _, task := range tasks {
		if !slices.Contains(known, task) {
			return nil, fmt.Errorf("it has no task %q in the groups to restart, only %s", task, shellWords(known))
		}
	}

	view, err := m.read(ctx, m.in.agent.Watch())
	if err != nil {
		return nil, err
	}
	slices.SortFunc(view.allocs, func(a, b wire.AllocationStub) int {
		return cmp.Or(cmp.Compare(a.TaskGroup, b.TaskGroup), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	var ids []string
	for _, alloc := range view.allocs {
		if slices.Contains(groups, alloc.TaskGroup) && len(tasksToRestart(m.in, view, alloc)) > 0 {
			ids = append(ids, alloc.ID)
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("nothing that was asked for is running; `%s` says why", m.in.jobCommand("job status", m.job))
	}
	return ids, nil
}

// tasksToRestart names the tasks of an allocation that the flags choose, if the allocation is to run.
func tasksToRestart(in *invocation, view runView, alloc wire.AllocationStub) (names []string) {
	if hasEnded(alloc) || alloc.DesiredStatus != api.AllocDesiredStatusRun {
		return nil
	}
	asked := in.flags.StringSlice("task")
	for _, task := range alloc.Holdfast.Tasks {
		if slices.Contains(asked, task.Task) || len(asked) == 0 && (task.State == stateRunning || task.State == stateRestarting) {
			names = append(names, task.Task)
		}
	}
	if len(names) > 0 && in.flags.Bool("all-tasks") {
		return view.startingTasks(alloc.TaskGroup)
	}
	return names
}

func restartBatch(ctx context.Context, m *monitor, ids []string) error {
	view, err := m.read(ctx, m.in.agent.Watch())
	if err != nil {
		return whyEnded(err)
	}
	m.events.add(view.allocs)
	var comebacks []comeback
	for _, id := range ids {
		alloc, _ := view.alloc(id)
		tasks := tasksToRestart(m.in, view, alloc)
		if len(tasks) == 0 {
			return fmt.Errorf("allocation %s no longer runs", m.in.id(id))
		}
		if m.in.flags.Bool("reschedule") {
			m.in.progress().Linef("Replacing %s (%s).", alloc.Name, m.in.id(id))
			tasks, err = nil, m.in.stopAlloc(ctx, id, alloc.Namespace)
		} else {
			m.in.progress().Linef("Restarting %s (%s).", alloc.Name, m.in.id(id))
			err = restartInPlace(ctx, m.in, alloc, tasks)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", alloc.Name, whyEnded(err))
		}
		comebacks = append(comebacks, comeback{id, tasks})
	}
	end, err := m.wait(ctx, func(v runView) verdict { return v.judgeComebacks(comebacks) })
	if end.state == runFailed || end.state == runUnplaced {
		return errors.New(listReasons(end.reasons))
	}
	return whyEnded(err)
}

func restartInPlace(ctx context.Context, in *invocation, alloc wire.AllocationStub, tasks []string) error {
	route := allocOrderRoute(alloc.ID, alloc.Namespace, "restart")
	if !in.flags.IsSet("task") {
		return in.agent.Put(ctx, route, api.AllocationRestartRequest{AllTasks: in.flags.Bool("all-tasks")}, nil)
	}
	for _, task := range tasks {
		if err := in.agent.Put(ctx, route, api.AllocationRestartRequest{TaskName: task}, nil); err != nil {
			return err
		}
	}
	return nil
}
