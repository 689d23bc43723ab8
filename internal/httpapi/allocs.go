package httpapi

import (
	"cmp"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/signals"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

func (a *API) listAllocations(w http.ResponseWriter, r *http.Request) error {
	selected := selects(r)
	return queryList(a, w, r, func(view *state.View) []listed[*wire.AllocationStub] {
		var allocs []*model.Alloc
		for id, row := range view.Allocs {
			if selected(row.Value.Job.Namespace, id) {
				allocs = append(allocs, row.Value)
			}
		}
		all := make([]listed[*wire.AllocationStub], len(allocs))
		for i, stub := range a.shaper(view).stubs(allocs) {
			all[i] = listed[*wire.AllocationStub]{stub, &stub.AllocationListStub, byAge(stub.CreateTime, stub.ID)}
		}
		return all
	})
}

func (a *API) readAllocation(w http.ResponseWriter, r *http.Request) error {
	about := func(view *state.View) uint64 {
		return view.JobRevision(cmp.Or(view.Allocs[r.PathValue("id")].Value, &model.Alloc{}).Job)
	}
	return queryAbout(a, w, r, about, func(view *state.View) (*wire.Allocation, error) {
		alloc := view.Allocs[r.PathValue("id")].Value
		if alloc == nil {
			return nil, orders.ErrNoAlloc
		}
		return a.shaper(view).allocation(alloc), nil
	})
}

func (a *API) stopAllocation(w http.ResponseWriter, r *http.Request) error {
	noDelay, err := flag(r, "no_shutdown_delay")
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	var answer api.AllocStopResponse
	index, err := a.change(urgent(r), a.Log.With("alloc", id), "stop of allocation "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		update, err := orders.StopAlloc(view, id, noDelay, origin)
		if alloc := view.Allocs[id].Value; err == nil && alloc.Stop != nil && alloc.StopAct == nil {
			answer.EvalID = jobEvaluation(view, alloc.Job, update) // it is being stopped for its job's sake
		} else {
			answer.EvalID = model.StopActID(id)
		}
		return update, err
	})
	if err != nil {
		return err
	}
	return reply(w, index, wire.AllocStopped{AllocStopResponse: answer, Durability: a.durability(index)})
}

func (a *API) signal(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[api.AllocSignalRequest](r)
	if err != nil {
		return err
	}
	signal, err := signals.Parse(cmp.Or(request.Signal, "SIGKILL")) // Nomad's default
	if err != nil {
		return failure{http.StatusBadRequest, err}
	}
	if err := a.Node.Signal(r.Context(), r.PathValue("id"), request.Task, signal, origin(r).By); err != nil {
		return err
	}
	return reply(w, a.State.Revision(), api.GenericResponse{})
}

func (a *API) restart(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[api.AllocationRestartRequest](r)
	if err != nil {
		return err
	}
	if request.AllTasks && request.TaskName != "" {
		return badRequest("name a task or ask for all tasks, not both")
	}
	if err := a.Node.Restart(r.Context(), r.PathValue("id"), request.TaskName, request.AllTasks, origin(r).By); err != nil {
		return err
	}
	return reply(w, a.State.Revision(), api.GenericResponse{})
}

func (a *API) listTasks(w http.ResponseWriter, r *http.Request) error {
	tasks, err := a.Node.Tasks(r.Context())
	if err != nil {
		return err
	}
	warnings, err := a.Warnings(r.Context())
	if err != nil {
		return err
	}
	return reply(w, a.State.Revision(), wire.TaskList{Tasks: tasks, Warnings: warnings})
}
