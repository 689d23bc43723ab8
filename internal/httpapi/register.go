package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/jobspec"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

// submission is a request that carries a job. The job stays text until jobspec has read it,
// so that a key that holdfast does not know is reported and not dropped.
type submission struct {
	Job                               json.RawMessage
	EnforceIndex                      bool
	JobModifyIndex                    uint64
	PreserveCounts, PreserveResources bool
}

// readJob returns a request's job, not yet normalized, and what is wrong with it.
func readJob(r *http.Request) (submission, *api.Job, jobspec.Problems, error) {
	request, err := decode[submission](r)
	if err != nil {
		return request, nil, nil, err
	} else if len(request.Job) == 0 || string(request.Job) == "null" {
		return request, nil, nil, badRequest(`the request has no job; send {"Job": {…}}`)
	}
	file, err := jobspec.Parse("Job", request.Job, jobspec.Options{JSON: true})
	if err != nil {
		return request, nil, nil, failure{http.StatusBadRequest, err}
	}
	if job := file.Job; job.Namespace == nil || *job.Namespace == "" {
		job.Namespace = new(namespace(r))
	}
	problems := file.Check()
	for i := range problems {
		problems[i].File, problems[i].Line = "", 0 // of a text that the user has never seen
	}
	return request, file.Job, problems, nil
}

// readSpec returns a request's job if it can be run, with its warnings.
func readSpec(r *http.Request) (submission, *model.Spec, []string, error) {
	request, job, problems, err := readJob(r)
	if err != nil {
		return request, nil, nil, err
	} else if err := problems.Err(); err != nil {
		return request, nil, nil, failure{http.StatusBadRequest, err}
	} else if job.Stop != nil && *job.Stop {
		return request, nil, nil, badRequest(`cannot register a job with "Stop": true; remove that field to run it`)
	}
	jobspec.Normalize(job)
	return request, model.NewSpec(job), problems.Warnings(), nil
}

func (a *API) register(w http.ResponseWriter, r *http.Request) error {
	return a.registerAs(w, r, model.JobKey{})
}

func (a *API) registerAs(w http.ResponseWriter, r *http.Request, path model.JobKey) error {
	request, spec, warnings, err := readSpec(r)
	if err != nil {
		return err
	}
	key := spec.Key()
	if path.ID != "" && path.ID != key.ID {
		return badRequest("the path names job %q, and the body job %q", path.ID, key.ID)
	}
	var answer wire.Registered
	index, err := a.order(r, key, "run", func(view *state.View, origin orders.Origin) (state.Update, error) {
		if request.EnforceIndex {
			if err := orders.CheckIndex(view, key, request.JobModifyIndex); err != nil {
				return state.Update{}, failure{http.StatusInternalServerError, err} // as Nomad answers
			}
		}
		update, err := orders.Register(view, orders.Preserve(view, spec, request.PreserveCounts, request.PreserveResources), origin)
		answer = wire.Registered{Changed: len(update.Steps) > 0}
		answer.JobModifyIndex = view.Jobs[key].Modified
		answer.Warnings = strings.Join(slices.Concat(warnings, a.nodeWarnings(view, spec.Job)), "\n")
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
	return reply(w, index, answer)
}

func (a *API) validate(w http.ResponseWriter, r *http.Request) error {
	_, _, problems, err := readJob(r)
	if err != nil {
		return err
	}
	answer := api.JobValidateResponse{DriverConfigValidated: true, Warnings: strings.Join(problems.Warnings(), "\n")}
	if err := problems.Err(); err != nil {
		answer.Error, answer.ValidationErrors = err.Error(), strings.Split(err.Error(), "\n")
	}
	return reply(w, a.State.Revision(), answer)
}

// nodeWarnings says what of a normalized job the nodes will not honour.
func (a *API) nodeWarnings(_ *state.View, job *api.Job) []string {
	var warnings []string
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if limit := a.Config.MaxKillTimeout; limit > 0 && *task.KillTimeout > limit {
				warnings = append(warnings, fmt.Sprintf("task %q: kill_timeout %s is cut to this node's client.max_kill_timeout of %s; lower it, or raise that",
					task.Name, *task.KillTimeout, limit))
			}
		}
	}
	return warnings
}
