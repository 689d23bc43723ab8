package httpapi

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/jobspec"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
)

// submission is a request that carries a job. The job stays text until jobspec has read it,
// so that a key that holdfast does not know is reported and not dropped.
type submission struct {
	Job                               json.RawMessage
	EnforceIndex                      bool
	JobModifyIndex                    uint64
	PreserveCounts, PreserveResources bool
	Submission                        *model.Source
	// stopped is the job's Stop, which is no part of a spec.
	stopped bool
}

var errNoJobSent = badRequest(`the request has no job; send {"Job": {…}}`)

// register stores the request's job, running or stopped as it asks.
func (s submission) register(view *state.View, spec *model.Spec, origin orders.Origin) (state.Update, error) {
	if s.stopped {
		return orders.RegisterStopped(view, spec, origin)
	}
	return orders.Register(view, spec, origin)
}

// readJob returns a request's job, not yet normalized, and what is wrong with it.
func readJob(r *http.Request) (submission, *api.Job, jobspec.Problems, error) {
	request, err := decode[submission](r)
	if err != nil {
		return request, nil, nil, err
	} else if len(request.Job) == 0 || string(request.Job) == "null" {
		return request, nil, nil, errNoJobSent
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

// readSpec returns a request's job if it can be run, with its warnings. A path that names a job must name that one.
func (a *API) readSpec(r *http.Request, path model.JobKey) (submission, *model.Spec, []string, error) {
	request, job, problems, err := readJob(r)
	switch {
	case err != nil:
	case problems.Err() != nil:
		err = failure{http.StatusBadRequest, problems.Err()}
	case path.ID != "" && path.ID != *job.ID:
		err = badRequest("the path names job %q, and the body job %q", path.ID, *job.ID)
	}
	if err != nil {
		return request, nil, nil, err
	}
	request.stopped = job.Stop != nil && *job.Stop
	jobspec.Normalize(job)
	return request, model.NewSpec(job), append(problems.Warnings(), a.nodeWarnings(job)...), nil
}

func (a *API) register(w http.ResponseWriter, r *http.Request) error {
	return a.registerAs(w, r, model.JobKey{})
}

func (a *API) registerAs(w http.ResponseWriter, r *http.Request, path model.JobKey) error {
	request, spec, warnings, err := a.readSpec(r, path)
	if err != nil {
		return err
	}
	source, tooLarge := keepable(request.Submission)
	return a.revise(w, r, spec.Key(), "run", append(warnings, tooLarge...), func(view *state.View, origin orders.Origin) (state.Update, error) {
		if request.EnforceIndex {
			if err := orders.CheckIndex(view, spec.Key(), request.JobModifyIndex); err != nil {
				return state.Update{}, failure{http.StatusInternalServerError, err} // as Nomad answers
			}
		}
		spec := orders.Preserve(view, spec, request.PreserveCounts, request.PreserveResources)
		update, err := request.register(view, spec, origin)
		if job := update.Job(spec.Key()); job != nil && source != nil {
			update.Add(state.PutSource(job.Key, job.Current().Spec, source))
		}
		return update, err
	})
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
