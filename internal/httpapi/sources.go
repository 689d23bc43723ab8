package httpapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/jobspec/apart"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
)

// These are Nomad's words, which its clients look for.
var errNoSource = failure{http.StatusNotFound, errors.New("job source not found")}

// jobSource answers with the file that a version was made from.
func (a *API) jobSource(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	wanted, err := number(r, "version")
	if err != nil {
		return err
	}
	var version model.Version
	err = orders.ErrNoJob
	a.State.Read(func(view *state.View) {
		if job := view.Job(key); job != nil {
			if version, err = job.Current(), nil; r.URL.Query().Has("version") {
				version, _ = job.Version(wanted)
			}
		}
	})
	if err != nil {
		return err
	} else if version.Spec == "" {
		return errNoSource
	}
	source, err := a.State.Source(r.Context(), key, version.Spec)
	if err != nil {
		return err
	} else if source == nil {
		return errNoSource
	}
	return reply(w, a.State.Revision(), source)
}

// keepable returns the source, which may be nil, if it can be kept, and else a warning.
func keepable(source *model.Source) (*model.Source, []string) {
	switch {
	case source == nil || source.Source == "":
		return nil, nil
	case !source.Fits():
		return nil, []string{fmt.Sprintf("the job file and its variables are larger than %d KiB, so their text is not kept; the job is not affected", model.MaxSourceBytes>>10)}
	}
	return source, nil
}

func (a *API) parseJob(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[api.JobsParseRequest](r)
	if err != nil {
		return err
	} else if request.JobHCL == "" {
		return badRequest(`the request has no job; send {"JobHCL": "…"}`)
	}
	job, err := apart.Parse(r.Context(), request)
	if errors.As(err, new(apart.Fault)) {
		return failure{http.StatusBadRequest, err}
	} else if err != nil {
		return err
	}
	return reply(w, a.State.Revision(), job)
}
