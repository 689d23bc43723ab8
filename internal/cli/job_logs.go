package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// longestLine is how much of a line is held back while its end is awaited.
const longestLine = 64 << 10

// jobFollower is `logs -f JOB`: it follows the tasks that the job has, and those that it gets.
type jobFollower struct {
	in      *invocation
	job     object
	spec    *api.Job
	readers *errgroup.Group
	// seen holds the allocations that are followed, or were passed over at the start.
	seen     map[string]bool
	labelled bool
	// width is that of the longest label so far.
	width int
}

func followJob(ctx context.Context, in *invocation, job object) error {
	spec, err := in.readJob(ctx, job)
	if err != nil {
		return err
	}
	readers, readCtx := errgroup.WithContext(ctx)
	f := &jobFollower{in: in, job: job, spec: spec, readers: readers}
	if err := f.checkChoice(); err != nil {
		return err
	}
	readers.Go(func() error { return f.watch(readCtx) })
	if err := readers.Wait(); err != nil && ctx.Err() == nil { // an interrupt is the ordinary way to stop following
		return fmt.Errorf("cannot follow the output of job %q: %w", job.id, err)
	}
	return nil
}

func (f *jobFollower) wants(group, task string) bool {
	return cmp.Or(f.in.flags.String("group"), group) == group && cmp.Or(f.in.taskArg(), task) == task
}

// wantedTasks counts the tasks that the job asks for, of those that are chosen.
func (f *jobFollower) wantedTasks() (kinds, copies int) {
	for _, group := range f.spec.TaskGroups {
		for _, task := range group.Tasks {
			if f.wants(valueOf(group.Name), task.Name) {
				kinds, copies = kinds+1, copies+*cmp.Or(group.Count, new(1))
			}
		}
	}
	return kinds, copies
}

func (f *jobFollower) checkChoice() error {
	if kinds, _ := f.wantedTasks(); kinds > 0 || f.in.taskArg()+f.in.flags.String("group") == "" {
		return nil
	}
	var has []string
	for _, group := range f.spec.TaskGroups {
		for _, task := range group.Tasks {
			has = append(has, fmt.Sprintf("%q in group %q", task.Name, valueOf(group.Name)))
		}
	}
	return fmt.Errorf("cannot find such a task in job %q: it has %s", f.job.id, strings.Join(has, ", "))
}

// watch returns once the job will get no more allocations.
func (f *jobFollower) watch(ctx context.Context) error {
	route := f.job.jobRoute("/allocations")
	if isParent(f.spec) {
		route = allocsRoute(f.job.namespace)
	}
	for watch := f.in.agent.Watch(); ; {
		// In this order, so that a job that has ended has all its allocations in the list.
		var detail wire.JobDetail
		var allocs []wire.AllocationStub
		err := watch.Read(ctx, f.job.jobDetailRoute(), &detail)
		if err == nil {
			err = watch.Read(ctx, route, &allocs)
		}
		if client.IsNotFound(err) { // purged
			return nil
		} else if err != nil {
			return err
		}
		allocs = slices.DeleteFunc(allocs, func(alloc wire.AllocationStub) bool { return alloc.JobID != f.job.id && !isChildOf(f.job, alloc.JobID) })
		f.take(ctx, allocs, detail)
		if detail.Outcome != "" {
			return nil
		}
		if err := watch.Wait(ctx, 0); err != nil {
			return err
		}
	}
}

// followed is a task of an allocation.
type followed struct {
	alloc wire.AllocationStub
	task  string
}

func (f *jobFollower) tasksOf(allocs []wire.AllocationStub) []followed {
	var tasks []followed
	for _, alloc := range allocs {
		for _, task := range alloc.Holdfast.Tasks {
			if f.wants(alloc.TaskGroup, task.Task) {
				tasks = append(tasks, followed{alloc, task.Task})
			}
		}
	}
	return tasks
}

// take starts to follow the allocations that are new to it.
func (f *jobFollower) take(ctx context.Context, allocs []wire.AllocationStub, detail wire.JobDetail) {
	first := f.seen == nil
	fresh := f.tasksOf(slices.DeleteFunc(slices.Clone(allocs), func(alloc wire.AllocationStub) bool { return f.seen[alloc.ID] }))
	if first {
		f.seen, fresh = map[string]bool{}, f.worthShowing(fresh)
		_, copies := f.wantedTasks()
		f.labelled = copies > 1 || len(fresh) > 1 || isParent(f.spec)
		if len(fresh) == 0 && detail.Outcome == "" {
			f.in.notes.Linef("Job %q has no allocation yet. Waiting for one.", f.job.id)
		} else if len(fresh) == 0 {
			f.in.notes.Linef("Job %q has ended, and has no allocation left.", f.job.id)
		}
	}
	for _, alloc := range allocs {
		f.seen[alloc.ID] = true
	}
	// A job with one task may be scaled up, or get a canary.
	wanted := slices.DeleteFunc(f.tasksOf(allocs), func(t followed) bool { return hasEnded(t.alloc) || t.alloc.DesiredStatus != api.AllocDesiredStatusRun })
	f.labelled = f.labelled || len(wanted) > 1
	for _, task := range fresh {
		f.width = max(f.width, len(f.label(task)))
	}
	for _, task := range fresh {
		label := ""
		if f.labelled {
			label = fmt.Sprintf("%-*s | ", f.width, f.label(task))
		} else if !first {
			f.in.notes.Linef("Following allocation %s (%s).", f.in.id(task.alloc.ID), task.alloc.Name)
		}
		for stream, to := range chooseStreams(f.in) {
			f.readers.Go(func() error { return f.copy(ctx, task, stream, first, &lineLabeller{to: to, label: label}) })
		}
	}
}

// worthShowing leaves out what had been replaced or removed before the command began, unless that is all there is.
func (f *jobFollower) worthShowing(tasks []followed) []followed {
	present := slices.DeleteFunc(slices.Clone(tasks), func(t followed) bool {
		return hasEnded(t.alloc) && (!t.alloc.Holdfast.Current || isParent(f.spec))
	})
	if len(present) > 0 || len(tasks) == 0 {
		return present
	}
	newest := slices.MaxFunc(tasks, func(a, b followed) int { return cmp.Compare(a.alloc.CreateIndex, b.alloc.CreateIndex) })
	return slices.DeleteFunc(tasks, func(t followed) bool { return t.alloc.CreateIndex != newest.alloc.CreateIndex })
}

func (f *jobFollower) label(t followed) string {
	return render.Clean(fmt.Sprintf("%s %s %s", f.in.id(t.alloc.ID), strings.TrimPrefix(t.alloc.Name, t.alloc.JobID+"."), t.task))
}

// copy reads a later allocation from its start, whatever -tail says.
func (f *jobFollower) copy(ctx context.Context, t followed, stream string, tailed bool, lines *lineLabeller) error {
	log := f.in.agent.Log(t.alloc.Namespace, t.alloc.ID, t.task, stream)
	sink := func(frame api.StreamFrame) error {
		if f.in.json() {
			return f.in.out.JSONLine(logFrame{t.alloc.ID, t.task, stream, frame})
		}
		return lines.write(frame.Data)
	}
	var err error
	if tailed {
		err = copyLog(ctx, f.in, log, sink)
	} else {
		err = log.Rest(ctx, true, sink)
	}
	if _, refused := errors.AsType[*client.Refusal](err); refused && (lines.label != "" || client.IsNotFound(err)) {
		// One task with no logs, or an allocation that was collected, is no reason to leave the others.
		f.in.notes.Linef("Not showing %s of %s: %v.", stream, f.label(t), err)
		err = nil
	}
	return cmp.Or(err, lines.flush())
}

// lineLabeller prints whole lines, so that those of different tasks do not mix. With no label it passes data through.
type lineLabeller struct {
	to    *render.Printer
	label string
	held  []byte
}

func (l *lineLabeller) write(data []byte) error {
	if l.label == "" {
		_, err := l.to.Write(data)
		return err
	}
	l.held = append(l.held, data...)
	whole := bytes.LastIndexByte(l.held, '\n') + 1
	var text []byte
	for line := range bytes.Lines(l.held[:whole]) {
		text = append(append(text, l.label...), line...)
	}
	l.held = bytes.Clone(l.held[whole:])
	if _, err := l.to.Write(text); err != nil || len(l.held) < longestLine {
		return err
	}
	return l.flush()
}

// flush ends a line that its task has not.
func (l *lineLabeller) flush() error {
	if len(l.held) == 0 {
		return nil
	}
	return l.write([]byte("\n"))
}
