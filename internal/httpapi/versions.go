package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/evaluation"
	"holdfast/internal/jobdiff"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

func (a *API) jobVersions(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	diffs, err := flag(r, "diffs")
	if err != nil {
		return err
	}
	if r.URL.Query().Get("diff_tag") != "" {
		return badRequest("holdfast keeps no tags of versions; use diff_version")
	}
	baseNumber, err := number(r, "diff_version")
	if err != nil {
		return err
	}
	return queryAbout(a, w, r, named(key), func(view *state.View) (wire.History, error) {
		var answer wire.History
		job := view.Job(key)
		if job == nil {
			return answer, orders.ErrNoJob
		}
		base, kept := job.Version(baseNumber)
		hasBase := r.URL.Query().Get("diff_version") != ""
		if hasBase && !kept {
			return answer, badRequest("the job has no version %d", baseNumber)
		}
		for i, version := range slices.Backward(job.Versions) {
			shape := jobShape(view, job, version)
			answer.Versions = append(answer.Versions, &wire.JobVersion{Job: *shape, Holdfast: evaluation.ActsAt(view, job, version.Number)})
			if diffs && hasBase {
				answer.Diffs = append(answer.Diffs, jobdiff.Diff(jobShape(view, job, base), shape))
			} else if diffs && i > 0 {
				answer.Diffs = append(answer.Diffs, jobdiff.Diff(jobShape(view, job, job.Versions[i-1]), shape))
			}
		}
		return answer, nil
	})
}

// revise stores an order that may give a job a new version.
func (a *API) revise(w http.ResponseWriter, r *http.Request, key model.JobKey, verb string, warnings []string, decide decision) error {
	var answer wire.Registered
	index, err := a.order(r, key, verb, func(view *state.View, origin orders.Origin) (state.Update, error) {
		update, err := decide(view, origin)
		answer = wire.Registered{Changed: len(update.Steps) > 0}
		answer.JobModifyIndex, answer.Warnings = view.Jobs[key].Modified, strings.Join(warnings, "\n")
		answer.EvalID = jobEvaluation(view, key, update)
		if progress := view.SettledProgress(key); progress != nil && !answer.Changed {
			answer.Finished = string(progress.Outcome)
		}
		return update, err
	})
	if err != nil {
		return err
	}
	if answer.Changed {
		answer.JobModifyIndex = index
	}
	answer.EvalCreateIndex = answer.JobModifyIndex
	return reply(w, index, answer)
}

func (a *API) revertJob(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	request, err := decode[api.JobRevertRequest](r)
	if err != nil {
		return err
	}
	return a.revise(w, r, key, "revert", nil, func(view *state.View, origin orders.Origin) (state.Update, error) {
		return orders.Revert(view, key, request.JobVersion, request.EnforcePriorVersion, origin)
	})
}

func (a *API) startJob(w http.ResponseWriter, r *http.Request) error {
	key := model.JobKey{Namespace: namespace(r), ID: r.PathValue("id")}
	return a.revise(w, r, key, "start", nil, func(view *state.View, origin orders.Origin) (state.Update, error) {
		return orders.Start(view, key, origin)
	})
}

func (a *API) scaleJob(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	request, err := decode[api.ScalingRequest](r)
	if err != nil {
		return err
	} else if request.Count == nil {
		return badRequest("the request has no Count; holdfast keeps no scaling events")
	}
	return a.revise(w, r, key, "scale", nil, func(view *state.View, origin orders.Origin) (state.Update, error) {
		if request.JobModifyIndex != 0 {
			if err := orders.CheckIndex(view, key, request.JobModifyIndex); err != nil {
				return state.Update{}, err
			}
		}
		return orders.Scale(view, key, request.Target["Group"], *request.Count, origin)
	})
}

func (a *API) scaleStatus(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	return queryJob(a, w, r, key, func(view *state.View, job *model.Job) api.JobScaleStatusResponse {
		answer := api.JobScaleStatusResponse{
			JobID: key.ID, Namespace: key.Namespace, JobCreateIndex: view.Jobs[key].Created, JobModifyIndex: view.Jobs[key].Modified,
			JobStopped: job.Stop != nil, TaskGroups: map[string]api.TaskGroupScaleStatus{},
		}
		counts := summary(view, job).Summary
		for _, group := range view.CurrentSpec(job).Job.TaskGroups {
			count := counts[*group.Name]
			status := api.TaskGroupScaleStatus{Desired: *group.Count, Placed: count.Starting + count.Running, Running: count.Running}
			if d := view.Progress[key].Value.LatestDeployment(); d != nil {
				status.Healthy, status.Unhealthy = d.Groups[*group.Name].Healthy, d.Groups[*group.Name].Unhealthy
			}
			answer.TaskGroups[*group.Name] = status
		}
		return answer
	})
}
