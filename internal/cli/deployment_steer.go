package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
)

func (p *program) deploymentPromoteCommand() *cli.Command {
	return &cli.Command{
		Name:      "promote",
		Usage:     "Accept a deployment's canaries, and follow the rest of the update",
		ArgsUsage: "DEPLOYMENT",
		Flags:     promoteFlags(),
		Action:    p.onDeployment(promote),
	}
}

func (p *program) jobPromoteCommand() *cli.Command {
	return &cli.Command{
		Name:      "promote",
		Usage:     "Accept the canaries of a job's latest deployment, and follow the rest of the update",
		ArgsUsage: "JOB",
		Flags:     promoteFlags(),
		Action:    p.onJob(jobPromote),
	}
}

func promoteFlags() []cli.Flag {
	return followFlags(&cli.StringSliceFlag{Name: "group", Usage: "Promote only `GROUP`; may be repeated"})
}

func (p *program) deploymentFailCommand() *cli.Command {
	return &cli.Command{
		Name:        "fail",
		Usage:       "Give a deployment up, and follow the rollback if the job has auto_revert",
		Description: "It exits 0 unless the order is refused or the rollback does not succeed.",
		ArgsUsage:   "DEPLOYMENT",
		Flags:       followFlags(),
		Action:      p.onDeployment(deploymentFail),
	}
}

// onDeployment adapts a command whose first argument names a deployment.
func (p *program) onDeployment(run func(context.Context, *invocation, *api.Deployment) error) cli.ActionFunc {
	return p.connected(func(ctx context.Context, in *invocation) error {
		deployment, err := in.findDeployment(ctx, in.args[0])
		if err != nil {
			return err
		}
		return run(ctx, in, deployment)
	})
}

func jobPromote(ctx context.Context, in *invocation, job object) error {
	latest, err := in.latestDeployment(ctx, job)
	if err != nil {
		return err
	} else if latest == nil {
		return fmt.Errorf("cannot promote job %q: it has no deployment; canaries come from `canary` in an update block", job.id)
	}
	return promote(ctx, in, latest)
}

func promote(ctx context.Context, in *invocation, deployment *api.Deployment) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	r, groups := in.newRollout(deployment), in.flags.StringSlice("group")
	if err := r.steer(ctx, "promote", api.DeploymentPromoteRequest{DeploymentID: r.id, All: len(groups) == 0, Groups: groups}); err != nil {
		return err
	}
	in.progress().Linef("Deployment %s is promoted.", in.id(r.id))
	return r.report(ctx, r.conclude(r.watch(ctx)))
}

func deploymentFail(ctx context.Context, in *invocation, deployment *api.Deployment) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	r := in.newRollout(deployment)
	r.verb = "roll back"
	if err := r.steer(ctx, "fail", api.DeploymentFailRequest{DeploymentID: r.id}); err != nil {
		return err
	}
	in.progress().Linef("Deployment %s is marked as failed.", in.id(r.id))
	end, err := r.watch(ctx)
	switch {
	case end.state == runReverted:
		end = verdict{runRegistered, []string{"it is rolled back"}}
	case end.state == runFailed && !r.reverts:
		end = verdict{runRegistered, []string{fmt.Sprintf("it is not rolled back; `%s` does that", in.commandFor("job revert", r.job.namespace, r.job.id, "VERSION"))}}
	}
	return r.report(ctx, r.conclude(end, err))
}

// steer gives the deployment an order, which is also the verb of its route.
func (r *rollout) steer(ctx context.Context, order string, request any) error {
	err := r.begin(ctx)
	if err == nil {
		err = r.in.agent.Put(ctx, client.NewRoute("/v1/deployment/"+order+"/"+url.PathEscape(r.id), r.job.namespace), request, nil)
	}
	if err != nil {
		return fmt.Errorf("cannot %s deployment %s: %w", order, r.in.id(r.id), whyEnded(err))
	}
	return nil
}
