package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
)

func (p *program) deploymentListCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "List the deployments, newest first",
		Flags:  agentFlags(templateFlag()),
		Action: p.connected(deploymentList),
	}
}

func (p *program) deploymentStatusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "List the deployments, or show one with its groups",
		ArgsUsage: "[DEPLOYMENT]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "monitor", Usage: "Follow the deployment to its end, and exit 1 unless it is successful"},
			timeoutFlag(),
			templateFlag(),
		),
		Action: p.connected(deploymentStatus),
	}
}

func (p *program) jobDeploymentsCommand() *cli.Command {
	return &cli.Command{
		Name:      "deployments",
		Usage:     "List a job's deployments, newest first",
		ArgsUsage: "JOB",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "latest", Usage: "Show only the latest, with its groups"},
			&cli.BoolFlag{Name: "all", Usage: "Include those of an earlier job with the same ID"},
			templateFlag(),
		),
		Action: p.onJob(jobDeployments),
	}
}

func deploymentList(ctx context.Context, in *invocation) error {
	return in.listDeployments(ctx, client.NewRoute("/v1/deployments", in.namespace()))
}

func jobDeployments(ctx context.Context, in *invocation, job object) error {
	if !in.flags.Bool("latest") {
		return in.listDeployments(ctx, job.jobRoute("/deployments", "all", strconv.FormatBool(in.flags.Bool("all"))))
	}
	latest, err := in.latestDeployment(ctx, job)
	if err != nil {
		return err
	}
	return in.show(latest, func() {
		if latest == nil {
			in.notes.Linef("No deployments.")
		} else {
			in.printDeployment(latest)
		}
	})
}

func deploymentStatus(ctx context.Context, in *invocation) error {
	switch {
	case len(in.args) == 0 && in.flags.Bool("monitor"):
		return in.misuse("-monitor needs a DEPLOYMENT")
	case len(in.args) == 0:
		return deploymentList(ctx, in)
	}
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	deployment, err := in.findDeployment(ctx, in.args[0])
	if err != nil {
		return err
	}
	if !in.flags.Bool("monitor") {
		return in.show(deployment, func() { in.printDeployment(deployment) })
	}
	r := in.newRollout(deployment)
	r.toTheEnd = true
	if err := r.begin(ctx); err != nil {
		return r.conclude(verdict{}, err)
	}
	return r.report(ctx, r.conclude(r.watch(ctx)))
}

func (in *invocation) findDeployment(ctx context.Context, text string) (*api.Deployment, error) {
	found, err := in.find(ctx, text, kindDeployment)
	if err != nil {
		return nil, err
	}
	return in.readDeployment(ctx, found.id, found.namespace)
}

func (in *invocation) readDeployment(ctx context.Context, id, namespace string) (*api.Deployment, error) {
	var deployment api.Deployment
	if _, err := in.agent.Get(ctx, client.NewRoute("/v1/deployment/"+url.PathEscape(id), namespace), &deployment); err != nil {
		return nil, fmt.Errorf("cannot read deployment %s: %w", in.id(id), err)
	}
	return &deployment, nil
}

// latestDeployment returns nil for a job that has none.
func (in *invocation) latestDeployment(ctx context.Context, job object) (latest *api.Deployment, err error) {
	if _, err := in.agent.Get(ctx, job.jobRoute("/deployment"), &latest); err != nil {
		return nil, fmt.Errorf("cannot read the deployment of job %q: %w", job.id, err)
	}
	return latest, nil
}

func (in *invocation) listDeployments(ctx context.Context, route client.Route) error {
	var deployments []api.Deployment
	if _, err := in.agent.Get(ctx, route, &deployments); err != nil {
		return fmt.Errorf("cannot list the deployments: %w", err)
	}
	slices.SortStableFunc(deployments, func(a, b api.Deployment) int { return cmp.Compare(b.CreateTime, a.CreateTime) })
	now := time.Now()
	rows := make([][]string, len(deployments))
	for i, d := range deployments {
		rows[i] = []string{in.id(d.ID), d.JobID, strconv.FormatUint(d.JobVersion, 10), d.Status, render.Relative(unixNano(d.CreateTime), now), d.StatusDescription}
	}
	return in.show(orEmpty(deployments), func() {
		if len(rows) == 0 {
			in.notes.Linef("No deployments.")
		} else {
			in.out.Table([]string{"ID", "Job ID", "Job Version", "Status", "Created", "Description"}, rows)
		}
	})
}

func (in *invocation) printDeployment(d *api.Deployment) {
	var fields render.Fields
	fields.Add("ID", in.id(d.ID))
	fields.Add("Job ID", d.JobID)
	fields.Add("Job Version", strconv.FormatUint(d.JobVersion, 10))
	fields.Add("Status", d.Status)
	fields.Add("Description", d.StatusDescription)
	if isActive(d) && awaitsPromotion(d) {
		fields.Add("Next Step", in.jobCommand("job promote", jobOfDeployment(d)))
	}
	in.out.Fields(fields)

	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		group := valueOf(d.TaskGroups[name])
		canaries, deadline := unlessZero(group.DesiredCanaries), ""
		if canaries != "" && group.Promoted {
			canaries = qualified(canaries, "promoted")
		}
		if isActive(d) && !awaitsPromotion(d) && group.HealthyAllocs < group.DesiredTotal {
			deadline = render.Relative(group.RequireProgressBy, time.Now())
		}
		rows = append(rows, []string{
			name, strconv.Itoa(group.DesiredTotal), canaries, strconv.Itoa(group.PlacedAllocs), strconv.Itoa(group.HealthyAllocs),
			strconv.Itoa(group.UnhealthyAllocs), strconv.FormatBool(group.AutoRevert), deadline,
		})
	}
	in.out.Linef("")
	in.out.Table([]string{"Task Group", "Desired", "Canaries", "Placed", "Healthy", "Unhealthy", "Auto Revert", "Progress Deadline"}, rows)
}

func jobOfDeployment(d *api.Deployment) object {
	return object{kind: kindJob, id: d.JobID, namespace: d.Namespace}
}

// newRollout returns a rollout for a deployment that exists already.
func (in *invocation) newRollout(d *api.Deployment) *rollout {
	return &rollout{monitor: in.newMonitor("deploy", jobOfDeployment(d)), id: d.ID}
}

// watch follows the deployment, unless -detach is set.
func (r *rollout) watch(ctx context.Context) (verdict, error) {
	if r.in.flags.Bool("detach") {
		return verdict{state: runRegistered}, nil
	}
	if err := r.readSpec(ctx); err != nil {
		return verdict{state: runWaiting}, err
	}
	return r.wait(ctx, r.judge)
}

// report prints the deployment as it is now if -json or -t asks for it, and passes outcome on.
func (r *rollout) report(ctx context.Context, outcome error) error {
	if !r.in.json() && r.in.flags.String("t") == "" {
		return outcome
	}
	deployment, err := r.in.readDeployment(ctx, r.id, r.job.namespace)
	if err != nil {
		return cmp.Or(outcome, err)
	}
	return cmp.Or(outcome, r.in.show(deployment, func() {}))
}
