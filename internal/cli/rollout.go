package cli

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/nomad/api"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// Parts of a deployment's description that have no field of their own in Nomad's shape.
const (
	saysManualPromotion = "requires manual promotion"
	saysRollingBack     = "rolling back to job version"
)

// rollout judges a job by one deployment, and by the rollback that may follow it, and draws their progress.
type rollout struct {
	*monitor
	// optional lets the tasks speak for a deployment that replaces nothing.
	optional bool
	// toTheEnd waits through whatever needs an operator.
	toTheEnd bool
	// id is empty until a deployment is chosen.
	id string
	// failed is true once the deployment has been seen to fail, and reverts if a rollback follows.
	failed, reverts bool
}

func (r *rollout) judge(v runView) verdict {
	if r.id == "" && v.detail.Settled {
		r.id = r.choose(v)
	}
	deployment := findDeployment(v.deployments, r.id)
	switch {
	case r.id == "":
		return v.judge()
	case deployment == nil:
		return verdict{runFailed, []string{fmt.Sprintf("deployment %s is gone", r.in.id(r.id))}}
	case deployment.Status == api.DeploymentStatusFailed:
		return r.judgeFailed(v, deployment)
	}
	r.draw(deployment)
	if deployment.Status == api.DeploymentStatusSuccessful {
		return verdict{runDeployed, []string{fmt.Sprintf("version %d is healthy", deployment.JobVersion)}}
	}
	if !isActive(deployment) {
		return verdict{runFailed, []string{r.describe(deployment)}}
	}
	end := verdict{state: runWaiting}
	if obstacles := v.obstacles(); len(obstacles) > 0 {
		end = verdict{runUnplaced, obstacles}
	} else if awaitsPromotion(deployment) {
		end = verdict{runPromotable, []string{fmt.Sprintf("the canaries of version %d are healthy; promote them with `%s`, or reject them with `%s`", deployment.JobVersion,
			r.in.jobCommand("job promote", r.job), r.in.commandFor("deployment fail", r.job.namespace, r.in.id(deployment.ID)))}}
	}
	if r.toTheEnd {
		r.in.warn(end.reasons...)
		r.draw(deployment)
		return verdict{state: runWaiting}
	}
	return end
}

// choose returns the ID of the deployment that decides, or nothing.
func (r *rollout) choose(v runView) string {
	// The job's present deployment may be the rollback of the one that the order began.
	chosen := earliest(v.deployments, func(d *api.Deployment) bool { return !r.wasDeployed[d.ID] })
	if chosen == nil {
		chosen = findDeployment(v.deployments, v.detail.Deployment)
		if chosen == nil || chosen.Status == api.DeploymentStatusSuccessful {
			return ""
		}
	}
	isReplaced := func(alloc wire.AllocationStub) bool {
		return r.wasLive[alloc.ID] && alloc.JobVersion != chosen.JobVersion &&
			(alloc.NextAllocation != "" || alloc.DesiredStatus == api.AllocDesiredStatusRun)
	}
	if r.optional && !slices.ContainsFunc(v.allocs, isReplaced) {
		return ""
	}
	return chosen.ID
}

func (r *rollout) judgeFailed(v runView, failed *api.Deployment) verdict {
	if !r.failed {
		r.draw(failed)
		r.in.live.Keep()
		r.failed = true
	}
	reasons := append([]string{r.describe(failed)}, unhealthyAllocs(v.allocs, failed.JobVersion)...)
	if r.reverts = strings.Contains(failed.StatusDescription, saysRollingBack); !r.reverts {
		return verdict{runFailed, reasons}
	}
	rollback := earliest(v.deployments, func(d *api.Deployment) bool { return d.JobVersion > failed.JobVersion })
	if rollback == nil {
		if !v.detail.Settled || v.detail.Deployment == failed.ID {
			return verdict{state: runWaiting}
		}
		return verdict{runReverted, reasons}
	}
	r.draw(rollback)
	// The rollback's fate comes second, where a long list of allocations cannot push it out.
	ending := func(state runState, text string) verdict { return verdict{state, slices.Insert(reasons, 1, text)} }
	switch obstacles := v.obstacles(); {
	case rollback.Status == api.DeploymentStatusSuccessful:
		return ending(runReverted, fmt.Sprintf("the rollback is healthy, as version %d", rollback.JobVersion))
	case !isActive(rollback):
		return ending(runFailed, "the rollback did not succeed: "+r.describe(rollback))
	case r.toTheEnd:
	case len(obstacles) > 0:
		return ending(runFailed, "the rollback cannot go on: "+obstacles[0])
	case awaitsPromotion(rollback):
		return ending(runFailed, fmt.Sprintf("the rollback waits for `%s`", r.in.jobCommand("job promote", r.job)))
	}
	return verdict{state: runWaiting}
}

// describe names the deployment once, whether or not its description opens with the word.
func (r *rollout) describe(d *api.Deployment) string {
	news := ": " + d.StatusDescription
	if rest, isSentence := strings.CutPrefix(d.StatusDescription, "Deployment "); isSentence {
		news = " " + rest
	}
	return fmt.Sprintf("deployment %s of version %d%s", r.in.id(d.ID), d.JobVersion, news)
}

func (r *rollout) draw(d *api.Deployment) {
	lines := []string{capitalized(r.describe(d))}
	names := slices.Sorted(maps.Keys(d.TaskGroups))
	width := 0
	for _, name := range names {
		width = max(width, len(name))
	}
	for _, name := range names {
		group := valueOf(d.TaskGroups[name])
		line := fmt.Sprintf("  %-*s  %s  %d of %d healthy, %d placed", width, name,
			render.Bar(group.HealthyAllocs, group.DesiredTotal), group.HealthyAllocs, group.DesiredTotal, group.PlacedAllocs)
		if group.UnhealthyAllocs > 0 {
			line += fmt.Sprintf(", %d unhealthy", group.UnhealthyAllocs)
		}
		if group.DesiredCanaries > 0 && !group.Promoted {
			line += ", " + english.Plural(group.DesiredCanaries, "canary", "") + " first"
		}
		lines = append(lines, line)
	}
	r.in.live.Show(lines)
}

func unhealthyAllocs(allocs []wire.AllocationStub, version uint64) []string {
	var reasons []string
	for _, alloc := range allocs {
		if healthy := valueOf(alloc.DeploymentStatus).Healthy; alloc.JobVersion == version && healthy != nil && !*healthy && alloc.Holdfast.Health != "" {
			reasons = append(reasons, alloc.Name+": "+alloc.Holdfast.Health)
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

func findDeployment(deployments []*api.Deployment, id string) *api.Deployment {
	return earliest(deployments, func(d *api.Deployment) bool { return d.ID == id })
}

// earliest returns the matching deployment of the lowest version, or nil.
func earliest(deployments []*api.Deployment, matches func(*api.Deployment) bool) (found *api.Deployment) {
	for _, d := range deployments {
		if matches(d) && (found == nil || d.JobVersion < found.JobVersion) {
			found = d
		}
	}
	return found
}

func isActive(d *api.Deployment) bool {
	return !slices.Contains([]string{api.DeploymentStatusSuccessful, api.DeploymentStatusFailed, api.DeploymentStatusCancelled}, d.Status)
}

// awaitsPromotion reports whether nothing but an operator's promotion holds the deployment up.
func awaitsPromotion(d *api.Deployment) bool {
	unpromoted := false
	for _, group := range d.TaskGroups {
		needed := group.DesiredTotal
		if group.DesiredCanaries > 0 && !group.Promoted {
			needed, unpromoted = group.DesiredCanaries, true
		}
		if group.HealthyAllocs < needed {
			return false
		}
	}
	return unpromoted && strings.Contains(d.StatusDescription, saysManualPromotion)
}

func hasChecks(job *api.Job) bool {
	checked := func(services []*api.Service) bool {
		return slices.ContainsFunc(services, func(s *api.Service) bool { return len(valueOf(s).Checks) > 0 })
	}
	return slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool {
		return checked(group.Services) || slices.ContainsFunc(group.Tasks, func(task *api.Task) bool { return checked(task.Services) })
	})
}

// hasUpdateBlock is for a job as its file has it.
func hasUpdateBlock(job *api.Job) bool {
	return job.Update != nil || slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool { return valueOf(group).Update != nil })
}

// hasOwnUpdatePolicy is for a normalized job, in which a missing update block has become the default one.
func hasOwnUpdatePolicy(job *api.Job) bool {
	return slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool {
		return group.Update != nil && !reflect.DeepEqual(group.Update, api.DefaultUpdateStrategy())
	})
}
