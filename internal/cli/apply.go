package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/jobdiff"
	"holdfast/internal/wire"
)

func (p *program) applyCommand() *cli.Command {
	return &cli.Command{
		Name:  "apply",
		Usage: "Make the jobs match a folder of job files",
		Description: "It takes the *.nomad, *.hcl and *.json files in DIR, and none below it. Nothing changes unless all\n" +
			"are sound. A variable goes to each file that declares it. A stopped job is started; a finished one\n" +
			"that is unchanged is not, until it has been collected as garbage and so is new again.\n" +
			"Each job is then waited for as in `job run`, with the same exit codes.\n\n" +
			"-prune stops the other jobs of the namespaces that the files are in, however they were submitted.\n" +
			"It never stops what a periodic or parameterized job has launched.",
		ArgsUsage: "DIR",
		Flags: followFlags(jobFileFlags(
			&cli.BoolFlag{Name: "dry-run", Usage: "Say what would change, with -verbose field by field, and change nothing"},
			&cli.BoolFlag{Name: "prune", Usage: "Stop the jobs that have no file"},
		)...),
		Action: p.local(apply),
	}
}

// applyAction is what a job needs to match the folder.
type applyAction string

const (
	applyNone   applyAction = "none"
	applyCreate applyAction = "create"
	applyUpdate applyAction = "update"
	applyStart  applyAction = "start"
	applyStop   applyAction = "stop"
)

// applyResult is the JSON of `apply`.
type applyResult struct {
	// Changed is true if a job has changed, or may have when an answer was lost, or in a dry run would.
	Changed, DryRun bool
	Jobs            []*appliedJob
	// Ignored names what else the folder holds.
	Ignored []string
	Error   string `json:",omitempty"`
}

type appliedJob struct {
	ID, Namespace string
	// File is empty for a job that is pruned.
	File    string `json:",omitempty"`
	Action  applyAction
	Changed bool
	// Result and Reasons are as in the JSON of `job run`.
	Result  runState `json:",omitempty"`
	Reasons []string `json:",omitempty"`

	job  object
	file *folderJob
	diff *api.JobDiff
}

func apply(ctx context.Context, in *invocation) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	result := applyResult{DryRun: in.flags.Bool("dry-run")}
	err := planFolder(ctx, in, &result)
	switch {
	case err != nil:
		separator := " "
		if strings.Contains(err.Error(), "\n") {
			separator = "\n"
		}
		result.Jobs, err = nil, fmt.Errorf("cannot apply %s, so nothing was changed:%s%w", in.args[0], separator, whyEnded(err))
	case result.DryRun:
		for _, job := range result.Jobs {
			job.Changed = job.Action != applyNone
		}
	default:
		err = carryOut(ctx, in, result.Jobs)
	}
	if err != nil {
		result.Error = err.Error()
	}
	result.Changed = slices.ContainsFunc(result.Jobs, func(job *appliedJob) bool { return job.Changed })
	result.Jobs, result.Ignored = orEmpty(result.Jobs), orEmpty(result.Ignored)
	return cmp.Or(err, in.show(result, func() { printApplied(in, result) }))
}

// planFolder checks every file, here and with the agent, and changes nothing.
func planFolder(ctx context.Context, in *invocation, result *applyResult) error {
	files, ignored, err := in.readJobFolder(in.args[0])
	if result.Ignored = ignored; len(ignored) > 0 {
		in.notes.Linef("Not taken as job files: %s", shellWords(ignored))
	}
	if err != nil {
		return err
	}
	for _, file := range files {
		in.warn(file.problems.Warnings()...)
	}
	var stubs []api.JobListStub
	if err = in.connect(); err == nil {
		_, err = in.agent.Get(ctx, client.NewRoute("/v1/jobs", api.AllNamespacesNamespace), &stubs)
	}
	if err != nil {
		return err
	}
	registered := map[object]*api.JobListStub{}
	for _, stub := range stubs {
		registered[object{kind: kindJob, id: stub.ID, namespace: stub.Namespace}] = &stub
	}
	var refusals []error
	for _, file := range files {
		job, err := planJobFile(ctx, in, &file, registered[file.job])
		if _, refused := errors.AsType[*client.Refusal](err); refused {
			refusals = append(refusals, fmt.Errorf("%s: %w", file.path, err))
		} else if err != nil {
			return err
		}
		result.Jobs = append(result.Jobs, job)
	}
	if in.flags.Bool("prune") {
		result.Jobs = append(result.Jobs, surplus(files, stubs)...)
	}
	return errors.Join(refusals...)
}

// planJobFile takes nil for a job that is not registered.
func planJobFile(ctx context.Context, in *invocation, file *folderJob, registered *api.JobListStub) (*appliedJob, error) {
	var plan wire.Plan
	if err := in.agent.Put(ctx, file.job.jobRoute("/plan"), api.JobPlanRequest{Job: file.Job, Diff: true}, &plan); err != nil {
		return nil, err
	} else if plan.Diff == nil {
		return nil, errors.New("the agent's answer has no diff")
	}
	in.warn(newWarnings(plan.Warnings, file.problems)...)
	job := &appliedJob{ID: file.job.id, Namespace: file.job.namespace, File: file.path, Action: applyNone, job: file.job, file: file, diff: plan.Diff}
	switch {
	case registered == nil:
		job.Action = applyCreate
	case registered.Stop:
		job.Action = applyStart
	case plan.Diff.Type != jobdiff.None:
		job.Action = applyUpdate
	}
	if job.Action != applyNone {
		job.Reasons = plan.Pending
	}
	return job, nil
}

// surplus lists the jobs that -prune stops.
func surplus(files []folderJob, registered []api.JobListStub) []*appliedJob {
	var jobs []*appliedJob
	for _, stub := range registered {
		job := object{kind: kindJob, id: stub.ID, namespace: stub.Namespace}
		covered := slices.ContainsFunc(files, func(file folderJob) bool { return file.job.namespace == job.namespace })
		wanted := slices.ContainsFunc(files, func(file folderJob) bool { return file.job == job })
		if covered && !wanted && !stub.Stop && stub.ParentID == "" {
			jobs = append(jobs, &appliedJob{ID: job.id, Namespace: job.namespace, Action: applyStop, job: job})
		}
	}
	return jobs
}

// carryOut gives all orders before it waits for any, since a new job may need what a pruned one holds.
func carryOut(ctx context.Context, in *invocation, jobs []*appliedJob) error {
	runs := map[*appliedJob]*submitted{}
	var pruned []*appliedJob
	for _, job := range jobs {
		if job.Reasons = nil; job.file == nil {
			pruned = append(pruned, job)
			continue
		}
		run, err := in.submit(ctx, job.file.jobSource, job.file.problems)
		if err != nil {
			// With no refusal, the agent may have taken it.
			if _, refused := errors.AsType[*client.Refusal](err); !refused && !errors.Is(err, client.ErrDown) {
				job.Changed = job.Action != applyNone
			}
			return fmt.Errorf("%w\nThe later files were not applied, and nothing was pruned. Run this again", err)
		}
		runs[job], job.Changed, job.Result = run, run.answer.Changed, runRegistered
		// Someone else may have changed it since the plan.
		if !job.Changed {
			job.Action = applyNone
		} else if job.Action == applyNone {
			job.Action = applyUpdate
		}
	}
	var failures []error
	code := exitUnplaced
	if err := prune(ctx, in, pruned); err != nil {
		failures, code = append(failures, err), exitFailure
	}
	for _, job := range jobs {
		if runs[job] == nil {
			continue
		}
		result, err := runs[job].await(ctx)
		if job.Result, job.Reasons = result.Result, result.Reasons; err != nil {
			if failures = append(failures, err); result.Result != runUnplaced {
				code = exitFailure
			}
		}
	}
	if len(failures) > 0 {
		return cli.Exit(errors.Join(failures...).Error(), code)
	}
	return nil
}

func prune(ctx context.Context, in *invocation, jobs []*appliedJob) error {
	if len(jobs) == 0 {
		return nil
	}
	monitor := stopMonitor{in: in, namespace: api.AllNamespacesNamespace, events: eventLog{}, owed: map[string]bool{}}
	for _, job := range jobs {
		monitor.jobs = append(monitor.jobs, job.job)
	}
	if err := monitor.begin(ctx, monitor.jobs); err != nil {
		return fmt.Errorf("cannot prune: %w", whyEnded(err))
	}
	for _, job := range jobs {
		index, err := in.agent.Delete(ctx, job.job.jobRoute(""), new(api.JobDeregisterResponse))
		if client.IsNotFound(err) { // it has been purged meanwhile
			job.Action = applyNone
			continue
		} else if err != nil {
			return fmt.Errorf("cannot stop job %q: %w", job.ID, whyEnded(err))
		}
		job.Changed, monitor.stoppedAt = true, index
		in.progress().Linef("Stopping job %q, which has no file.", job.ID)
	}
	if in.flags.Bool("detach") {
		return nil
	}
	if err := monitor.wait(ctx); err != nil {
		return fmt.Errorf("cannot wait for the pruned jobs to end: %w; the stop goes on", whyEnded(err))
	}
	return nil
}

func printApplied(in *invocation, result applyResult) {
	if len(result.Jobs) == 0 {
		return
	}
	changed, first := 0, 1
	rows := make([][]string, len(result.Jobs))
	if slices.ContainsFunc(result.Jobs, func(job *appliedJob) bool { return job.Namespace != api.DefaultNamespace }) {
		first = 0
	}
	for i, job := range result.Jobs {
		rows[i] = []string{job.Namespace, job.ID, string(job.Action), job.File}[first:]
		if job.Changed {
			changed++
		}
	}
	if !result.DryRun {
		in.out.Linef("%d of %d jobs changed.", changed, len(result.Jobs))
		return
	}
	in.out.Table([]string{"Namespace", "Job", "Action", "File"}[first:], rows)
	for _, job := range result.Jobs {
		if in.verbose() && job.diff != nil && job.diff.Type != jobdiff.None {
			in.out.Linef("")
			in.printDiff(job.diff)
		}
		in.printSection(fmt.Sprintf("Job %q Would Not Be Placed Now", job.ID), job.Reasons)
	}
	in.out.Linef("")
	in.out.Linef("%d of %d jobs would change. This was a dry run.", changed, len(result.Jobs))
}
