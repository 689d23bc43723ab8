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
	return query(a, w, r, func(view *state.View) ([]*wire.AllocationStub, error) {
		var allocs []*model.Alloc
		for id, row := range view.Allocs {
			if selected(row.Value.Job.Namespace, id) {
				allocs = append(allocs, row.Value)
			}
		}
		return a.shaper(view).stubs(allocs), nil
	})
}

func (a *API) readAllocation(w http.ResponseWriter, r *http.Request) error {
	return query(a, w, r, func(view *state.View) (*wire.Allocation, error) {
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
	index, err := a.change(r, a.Log.With("alloc", id), "stop of allocation "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		return orders.StopAlloc(view, id, noDelay, origin)
	})
	if err != nil {
		return err
	}
	return reply(w, index, api.AllocStopResponse{})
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
