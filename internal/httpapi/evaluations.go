package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/evaluation"
	"holdfast/internal/model"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

var errNoEvaluation = failure{http.StatusNotFound, errors.New("eval not found")}

func (a *API) listEvaluations(w http.ResponseWriter, r *http.Request) error {
	selected, job, status := selects(r), r.URL.Query().Get("job"), r.URL.Query().Get("status")
	return queryList(a, w, r, func(view *state.View) []listed[*wire.Evaluation] {
		var evals []listed[*wire.Evaluation]
		for _, eval := range evaluation.All(view) {
			if selected(eval.Namespace, eval.ID) && cmp.Or(job, eval.JobID) == eval.JobID && cmp.Or(status, eval.Status) == eval.Status {
				evals = append(evals, listed[*wire.Evaluation]{eval, &eval.Evaluation, byAge(eval.CreateTime, eval.ID)})
			}
		}
		return evals
	})
}

func (a *API) jobEvaluations(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	return queryAbout(a, w, r, named(key), func(view *state.View) ([]*wire.Evaluation, error) {
		return evaluation.Of(view, key), nil
	})
}

// queryEvaluation is query for the evaluation that the path names.
func queryEvaluation[T any](a *API, w http.ResponseWriter, r *http.Request, answer func(*state.View, *wire.Evaluation) T) error {
	if err := unfiltered(r); err != nil {
		return err
	}
	id := r.PathValue("id")
	var key model.JobKey
	a.State.Read(func(view *state.View) { key = evaluation.JobOf(view, id) })
	return queryAbout(a, w, r, named(key), func(view *state.View) (T, error) {
		evals := evaluation.Of(view, key)
		i := slices.IndexFunc(evals, func(eval *wire.Evaluation) bool { return eval.ID == id })
		if i < 0 {
			var none T
			return none, errNoEvaluation
		}
		return answer(view, evals[i]), nil
	})
}

func (a *API) readEvaluation(w http.ResponseWriter, r *http.Request) error {
	related, err := flag(r, "related")
	if err != nil {
		return err
	}
	return queryEvaluation(a, w, r, func(view *state.View, eval *wire.Evaluation) *wire.Evaluation {
		for _, other := range evaluation.Of(view, model.JobKey{Namespace: eval.Namespace, ID: eval.JobID}) {
			if related && (other.ID == eval.BlockedEval || other.ID == eval.PreviousEval) {
				eval.RelatedEvals = append(eval.RelatedEvals, evaluationStub(&other.Evaluation))
			}
		}
		return eval
	})
}

func evaluationStub(e *api.Evaluation) *api.EvaluationStub {
	return &api.EvaluationStub{
		ID: e.ID, Priority: e.Priority, Type: e.Type, TriggeredBy: e.TriggeredBy, Namespace: e.Namespace, JobID: e.JobID,
		DeploymentID: e.DeploymentID, Status: e.Status, StatusDescription: e.StatusDescription, PreviousEval: e.PreviousEval, BlockedEval: e.BlockedEval,
		CreateIndex: e.CreateIndex, ModifyIndex: e.ModifyIndex, CreateTime: e.CreateTime, ModifyTime: e.ModifyTime,
	}
}

func (a *API) evaluationAllocations(w http.ResponseWriter, r *http.Request) error {
	return queryEvaluation(a, w, r, func(view *state.View, eval *wire.Evaluation) []*wire.AllocationStub {
		allocs := view.AllocsOf(model.JobKey{Namespace: eval.Namespace, ID: eval.JobID})
		return a.shaper(view).stubs(slices.DeleteFunc(allocs, func(alloc *model.Alloc) bool { return evaluation.IDFor(view, alloc) != eval.ID }))
	})
}

// jobEvaluation names the evaluation that stands for a job's latest order. It takes that from the view
// that the order was decided on, since a later one may show another caller's.
func jobEvaluation(view *state.View, key model.JobKey, update state.Update) string {
	if job := update.Job(key); job != nil {
		return job.LastAct().ID
	} else if job := view.Jobs[key].Value; job != nil {
		return job.LastAct().ID
	}
	return ""
}
