package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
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

func (p *program) evalListCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "List what was done to jobs and by whom, newest first",
		Flags: agentFlags(
			&cli.StringFlag{Name: "job", Usage: "Show only those of the job with this `ID`"},
			&cli.StringFlag{Name: "status", Usage: "Show only those with this `STATUS`: pending, blocked or complete"},
			&cli.StringFlag{Name: "filter", Usage: "Show only those that match an `EXPRESSION`, such as 'TriggeredBy == \"job-scaling\"'"},
			&cli.UintFlag{Name: "per-page", Usage: "Show at most `COUNT`"},
			&cli.StringFlag{Name: "page-token", Usage: "Go on from the page that gave this `TOKEN`"},
			templateFlag(),
		),
		Action: p.connected(evalList),
	}
}

func (p *program) evalStatusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "Show an evaluation, with what it placed and what it could not",
		ArgsUsage: "EVALUATION",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "monitor", Usage: "Wait for it and follow its deployment; exit 2 if work is unplaced, and 1 if the deployment fails"},
			timeoutFlag(),
			templateFlag(),
		),
		Action: p.connected(evalStatus),
	}
}

func evalList(ctx context.Context, in *invocation) error {
	if status := in.flags.String("status"); !slices.Contains([]string{"", "pending", "blocked", "complete", "failed", "canceled"}, status) {
		return in.misuse("-status %q is none of pending, blocked and complete", status)
	}
	var evals []wire.Evaluation
	next, err := in.agent.GetPage(ctx, client.NewRoute("/v1/evaluations", in.namespace(), "reverse", "true",
		"job", in.flags.String("job"), "status", in.flags.String("status"), "filter", in.flags.String("filter"),
		"per_page", strconv.FormatUint(uint64(in.flags.Uint("per-page")), 10), "next_token", in.flags.String("page-token")), &evals)
	if err != nil {
		return fmt.Errorf("cannot list the evaluations: %w", err)
	}
	err = in.show(evals, func() {
		if len(evals) == 0 {
			in.notes.Linef("No evaluations.")
			return
		}
		now, rows := time.Now(), make([][]string, len(evals))
		for i, eval := range evals {
			rows[i] = []string{in.id(eval.ID), eval.JobID, evalAction(eval), eval.Holdfast.By, eval.Status, render.Relative(unixNano(eval.CreateTime), now)}
		}
		in.out.Table([]string{"ID", "Job", "Action", "By", "Status", "Created"}, rows)
	})
	if next != "" {
		in.notes.Linef("There are more. For the next page, add: -page-token %s", next)
	}
	return err
}

func evalAction(eval wire.Evaluation) string {
	if eval.Status == api.EvalStatusBlocked {
		return "place the rest"
	}
	return strings.TrimSpace(eval.Holdfast.Action + " " + eval.Holdfast.Detail)
}

func evalStatus(ctx context.Context, in *invocation) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	found, err := in.find(ctx, in.args[0], kindEval)
	if err != nil {
		return err
	}
	eval, allocs, err := readEval(ctx, in, found)
	if err != nil {
		return fmt.Errorf("cannot read evaluation %s: %w", in.id(found.id), whyEnded(err))
	}
	if err := in.show(eval, func() { in.printEval(eval, allocs) }); err != nil || !in.flags.Bool("monitor") {
		return err
	}
	if eval.DeploymentID != "" {
		return followDeployment(ctx, in, eval)
	} else if len(eval.FailedTGAllocs) > 0 {
		return cli.Exit(fmt.Sprintf("evaluation %s has left work unplaced", in.id(eval.ID)), exitUnplaced)
	}
	return nil
}

// readEval waits, under -monitor, for the scheduler to have seen the evaluation.
func readEval(ctx context.Context, in *invocation, found object) (eval wire.Evaluation, allocs []wire.AllocationStub, err error) {
	path := "/v1/evaluation/" + url.PathEscape(found.id)
	for watch := in.agent.Watch(); err == nil; err = watch.Wait(ctx, 0) {
		if err = watch.Read(ctx, client.NewRoute(path, found.namespace), &eval); err != nil {
			break
		} else if eval.Status != api.EvalStatusPending || !in.flags.Bool("monitor") {
			err = watch.Read(ctx, client.NewRoute(path+"/allocations", found.namespace), &allocs)
			break
		}
	}
	return eval, allocs, err
}

func followDeployment(ctx context.Context, in *invocation, eval wire.Evaluation) error {
	deployment, err := in.readDeployment(ctx, eval.DeploymentID, eval.Namespace)
	if err != nil {
		return err
	}
	r := in.newRollout(deployment)
	r.toTheEnd = true
	if err := r.begin(ctx); err != nil {
		return r.conclude(verdict{}, err)
	}
	return r.conclude(r.watch(ctx))
}

func (in *invocation) printEval(eval wire.Evaluation, allocs []wire.AllocationStub) {
	var fields render.Fields
	fields.Add("ID", in.id(eval.ID))
	fields.Add("Job", eval.JobID)
	fields.Add("Namespace", eval.Namespace)
	fields.Add("Version", strconv.FormatUint(eval.Holdfast.Version, 10))
	fields.Add("Action", evalAction(eval))
	fields.Add("By", cmp.Or(eval.Holdfast.By, "not recorded"))
	fields.Add("Created", render.Moment(unixNano(eval.CreateTime), time.Now()))
	fields.Add("Status", eval.Status)
	fields.Add("Deployment", in.id(eval.DeploymentID))
	in.out.Fields(fields)
	var unplaced []string
	for _, group := range slices.Sorted(maps.Keys(eval.FailedTGAllocs)) {
		failure := eval.FailedTGAllocs[group]
		reasons := strings.Join(slices.Sorted(maps.Keys(failure.ConstraintFiltered)), "; ")
		unplaced = append(unplaced, fmt.Sprintf("group %q (%d unplaced): %s", group, failure.CoalescedFailures+1, reasons))
	}
	in.printSection("Pending", unplaced)
	if len(allocs) > 0 {
		in.out.Heading("Allocations")
		in.printAllocs(allocs)
	}
}
