package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

func (a *API) dispatchJob(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	request, err := decode[api.JobDispatchRequest](r)
	if err != nil {
		return err
	}
	var child, eval string
	index, err := a.order(r, key, "dispatch", func(view *state.View, origin orders.Origin) (update state.Update, err error) {
		update, child, err = orders.Dispatch(view, key, orders.Dispatched{
			Meta: request.Meta, Payload: request.Payload, Token: r.URL.Query().Get("idempotency_token"),
			IDPrefix: request.IdPrefixTemplate, Priority: request.Priority,
		}, origin)
		eval = jobEvaluation(view, model.JobKey{Namespace: key.Namespace, ID: child}, update)
		return update, err
	})
	if err != nil {
		return err
	}
	return reply(w, index, api.JobDispatchResponse{DispatchedJobID: child, JobCreateIndex: index, EvalID: eval, EvalCreateIndex: index})
}

func (a *API) forceJob(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	var child, eval string
	index, err := a.order(r, key, "periodic force", func(view *state.View, origin orders.Origin) (update state.Update, err error) {
		update, child, err = orders.Force(view, key, origin)
		eval = jobEvaluation(view, model.JobKey{Namespace: key.Namespace, ID: child}, update)
		return update, err
	})
	if err != nil {
		return err
	}
	return reply(w, index, wire.Forced{EvalID: eval, JobID: child})
}
