package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
	"holdfast/internal/jobdiff"
	"holdfast/internal/wire"
)

const planCommandName = "plan"

func (p *program) jobPlanCommand() *cli.Command {
	return &cli.Command{
		Name:  planCommandName,
		Usage: "Show what submitting a job would change",
		Description: jobFileHelp + "\n\n" +
			"It exits 0 when no allocation would be created or stopped, 1 when one would, and 255 on an error.",
		ArgsUsage: "FILE",
		Flags: agentFlags(jobFileFlags(
			&cli.BoolFlag{Name: "diff", Value: true, Usage: "Show the fields that differ (the default); -diff=false leaves them out"},
		)...),
		Action: p.local(jobPlan),
	}
}

func jobPlan(ctx context.Context, in *invocation) error {
	file, err := in.parseJobFileInNamespace()
	if err != nil {
		return err
	}
	problems, err := in.checkAndConnect(file)
	if err != nil {
		return err
	}
	job := jobOfFile(file)
	var plan wire.Plan
	if err := in.agent.Put(ctx, job.jobRoute("/plan"), api.JobPlanRequest{Job: file.Job, Diff: true}, &plan); err != nil {
		return fmt.Errorf("cannot plan job %q: %w", job.id, err)
	}
	if plan.Diff == nil {
		return fmt.Errorf("cannot plan job %q: the agent's answer has no diff", job.id)
	}
	in.warn(newWarnings(plan.Warnings, problems)...)
	if err := in.show(plan, func() { printPlan(in, job, &plan) }); err != nil {
		return err
	}
	if err := in.out.Err(); err != nil {
		return err
	}
	if len(plan.Pending) > 0 || slices.ContainsFunc(plan.Diff.TaskGroups, movesAllocs) {
		return cli.Exit("", exitPlanChanges)
	}
	return nil
}

// planEffects words the keys of TaskGroupDiff.Updates, in the order they are shown.
var planEffects = []struct {
	key, words string
	// moves is true if processes start or stop.
	moves bool
}{
	{"create", "to create", true},
	{"canary", "to create as canary", true},
	{"create/destroy update", "to replace", true},
	{"destroy", "to stop", true},
	{"in-place update", "to update in place", false},
	{"ignore", "to leave alone", false},
}

func movesAllocs(group *api.TaskGroupDiff) bool {
	for _, effect := range planEffects {
		if effect.moves && group.Updates[effect.key] > 0 {
			return true
		}
	}
	return false
}

func printPlan(in *invocation, job object, plan *wire.Plan) {
	switch {
	case plan.Diff.Type == jobdiff.None:
		in.out.Linef("Job %q is unchanged.", job.id)
	case in.flags.Bool("diff"):
		in.printDiff(plan.Diff)
	default:
		in.out.Linef("Job %q would change.", job.id)
	}

	in.out.Heading("Allocations")
	affected := false
	for _, group := range plan.Diff.TaskGroups {
		var effects []string
		for _, effect := range planEffects {
			if count := group.Updates[effect.key]; count > 0 {
				effects = append(effects, fmt.Sprintf("%d %s", count, effect.words))
			}
		}
		if len(effects) > 0 {
			affected = true
			in.out.Linef("%s: %s", group.Name, strings.Join(effects, ", "))
		}
	}
	if !affected {
		in.out.Linef("None would be created or stopped now.")
	}
	if next := plan.NextPeriodicLaunch; !next.IsZero() {
		in.out.Linef("The next launch would be at %s.", render.Moment(next, time.Now()))
	}
	in.printSection("Would Not Be Placed", plan.Pending)

	index := strconv.FormatUint(plan.JobModifyIndex, 10)
	args := []string{"-check-index", index}
	for _, name := range []string{"var", "var-file"} {
		for _, value := range in.flags.StringSlice(name) {
			args = append(args, "-"+name, value)
		}
	}
	in.out.Linef("")
	in.out.Linef("Job Modify Index: %s", index)
	in.out.Linef("To submit this unless the job has changed meanwhile:")
	in.out.Linef("  %s", in.commandFor("job run", job.namespace, append(args, in.args[0])...))
}
