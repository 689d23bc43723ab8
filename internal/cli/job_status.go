package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

func (p *program) jobStatusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "List the jobs, or show one with its allocations",
		ArgsUsage: "[JOB]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "all-allocs", Usage: "Include the allocations of an earlier job with the same ID"},
			shortFlag(),
			templateFlag(),
		),
		Action: p.connected(jobStatus),
	}
}

func jobStatus(ctx context.Context, in *invocation) error {
	if len(in.args) == 0 {
		return listJobs(ctx, in)
	}
	job, err := in.find(ctx, in.args[0], kindJob)
	if err != nil {
		return in.withNodeWarnings(ctx, err)
	}
	return showJob(ctx, in, job)
}

func listJobs(ctx context.Context, in *invocation) error {
	var jobs []api.JobListStub
	if _, err := in.agent.Get(ctx, client.NewRoute("/v1/jobs", in.namespace()), &jobs); err != nil {
		return fmt.Errorf("cannot list the jobs: %w", err)
	}
	in.warnOfNode(ctx)
	return in.show(orEmpty(jobs), func() { printJobs(in, jobs) })
}

func printJobs(in *invocation, jobs []api.JobListStub) {
	everywhere := in.namespace() == api.AllNamespacesNamespace
	if len(jobs) == 0 {
		where := fmt.Sprintf("namespace %q", in.namespace())
		if everywhere {
			where = "any namespace"
		}
		in.notes.Linef("No jobs in %s. Start one with `holdfast job run FILE`.", where)
		return
	}
	first := 1
	if everywhere {
		first = 0
	}
	rows := make([][]string, len(jobs))
	for i, job := range jobs {
		rows[i] = []string{
			job.Namespace, job.ID, job.Type, strconv.Itoa(job.Priority),
			jobState(job.Status, job.Stop, ""), render.Timestamp(unixNano(job.SubmitTime)),
		}[first:]
	}
	in.out.Table([]string{"Namespace", "ID", "Type", "Priority", "Status", "Submitted"}[first:], rows)
}

func jobState(status string, stopped bool, outcome string) string {
	if stopped {
		outcome = outcomeStopped
	}
	return qualified(status, outcome)
}

// jobReport is the JSON of `job status JOB`.
type jobReport struct {
	Job         api.Job
	Summary     api.JobSummary
	Allocations []wire.AllocationStub
	Holdfast    wire.JobDetail
}

func showJob(ctx context.Context, in *invocation, job object) error {
	var report jobReport
	for _, part := range []struct {
		route client.Route
		into  any
	}{
		{job.jobRoute(""), &report.Job},
		{job.jobDetailRoute(), &report.Holdfast},
		{job.jobRoute("/summary"), &report.Summary},
		{job.jobRoute("/allocations", "all", strconv.FormatBool(in.flags.Bool("all-allocs"))), &report.Allocations},
	} {
		if _, err := in.agent.Get(ctx, part.route, part.into); err != nil {
			return fmt.Errorf("cannot read job %q: %w", job.id, err)
		}
	}
	report.Allocations = orEmpty(report.Allocations)
	in.warnOfNode(ctx)
	in.warn(report.Holdfast.Warnings...)
	return in.show(report, func() { printJob(in, &report) })
}

func printJob(in *invocation, report *jobReport) {
	job, now := &report.Job, time.Now()
	var fields render.Fields
	fields.Add("ID", valueOf(job.ID))
	fields.Add("Name", valueOf(job.Name))
	fields.Add("Namespace", valueOf(job.Namespace))
	fields.Add("Type", valueOf(job.Type))
	fields.Add("Priority", unlessZero(valueOf(job.Priority)))
	fields.Add("Datacenters", strings.Join(job.Datacenters, ","))
	fields.Add("Version", strconv.FormatUint(valueOf(job.Version), 10))
	if in.verbose() {
		fields.Add("Modify Index", strconv.FormatUint(valueOf(job.JobModifyIndex), 10))
	}
	fields.Add("Submitted", render.Moment(unixNano(valueOf(job.SubmitTime)), now))
	fields.Add("Status", jobState(valueOf(job.Status), valueOf(job.Stop), report.Holdfast.Outcome))
	fields.Add("Reason", valueOf(job.StatusDescription))
	fields.Add("Next Launch", render.Moment(report.Holdfast.NextLaunch, now))
	fields.Add("Reattached", describeReattached(report.Allocations, now))
	in.out.Fields(fields)

	if len(report.Holdfast.Pending) > 0 {
		in.out.Heading("Pending")
		for _, cause := range report.Holdfast.Pending {
			in.out.Linef("%s", cause)
		}
	}
	if in.flags.Bool("short") {
		return
	}
	in.out.Heading("Summary")
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(report.Summary.Summary)) {
		group, row := report.Summary.Summary[name], []string{name}
		for _, count := range []int{group.Queued, group.Starting, group.Running, group.Failed, group.Complete, group.Lost, group.Unknown} {
			row = append(row, strconv.Itoa(count))
		}
		rows = append(rows, row)
	}
	in.out.Table([]string{"Task Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown"}, rows)
	in.out.Heading("Allocations")
	in.printAllocs(report.Allocations)
}

// describeReattached counts the running tasks that an earlier agent started.
func describeReattached(allocs []wire.AllocationStub, now time.Time) string {
	var running, reattached int
	var last time.Time
	for _, alloc := range allocs {
		for _, task := range alloc.Holdfast.Tasks {
			if task.State != stateRunning {
				continue
			}
			running++
			if task.ReattachedAt.After(task.StartedAt) {
				reattached++
				if task.ReattachedAt.After(last) {
					last = task.ReattachedAt
				}
			}
		}
	}
	if reattached == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d running tasks, reattached %s", reattached, running, render.Moment(last, now))
}
