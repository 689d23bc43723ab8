package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

func deploymentShape(view *state.View, job *model.Job, d *model.Deployment) *api.Deployment {
	row := view.Jobs[job.Key]
	shape := &api.Deployment{
		ID: d.ID, Namespace: job.Key.Namespace, JobID: job.Key.ID, JobVersion: d.JobVersion,
		JobModifyIndex: row.Modified, JobSpecModifyIndex: row.Modified, JobCreateIndex: row.Created,
		Status: d.Status, StatusDescription: d.Description, TaskGroups: map[string]*api.DeploymentState{},
		// Clients sort by this index. A deployment has no key of its own, and its version orders it as well.
		CreateIndex: row.Created + d.JobVersion, ModifyIndex: view.Progress[job.Key].Modified,
		CreateTime: d.Created.UnixNano(), ModifyTime: d.Updated.UnixNano(),
	}
	for name, group := range d.Groups {
		shape.TaskGroups[name] = &api.DeploymentState{
			PlacedCanaries: group.CanaryIDs, AutoRevert: group.AutoRevert, Promoted: group.Promoted,
			ProgressDeadline: group.ProgressDeadline, RequireProgressBy: group.RequireProgressBy,
			DesiredCanaries: group.Canaries, DesiredTotal: group.Total,
			PlacedAllocs: group.Placed, HealthyAllocs: group.Healthy, UnhealthyAllocs: group.Unhealthy,
		}
	}
	return shape
}

// deploymentShapes lists the newest first.
func deploymentShapes(view *state.View, job *model.Job) []*api.Deployment {
	shapes := []*api.Deployment{}
	for _, d := range slices.Backward(view.Deployments(job)) {
		shapes = append(shapes, deploymentShape(view, job, &d))
	}
	return shapes
}

func (a *API) jobDeployments(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	return queryJob(a, w, r, key, deploymentShapes)
}

func (a *API) latestDeployment(w http.ResponseWriter, r *http.Request, key model.JobKey) error {
	return queryJob(a, w, r, key, func(view *state.View, job *model.Job) *api.Deployment {
		if shapes := deploymentShapes(view, job); len(shapes) > 0 {
			return shapes[0]
		}
		return nil
	})
}

func (a *API) listDeployments(w http.ResponseWriter, r *http.Request) error {
	selected := selects(r)
	return queryList(a, w, r, func(view *state.View) []listed[*api.Deployment] {
		shapes := []*api.Deployment{}
		for key := range view.Jobs {
			if job := view.Job(key); job != nil {
				shapes = append(shapes, deploymentShapes(view, job)...)
			}
		}
		shapes = slices.DeleteFunc(shapes, func(d *api.Deployment) bool { return !selected(d.Namespace, d.ID) })
		slices.SortFunc(shapes, func(a, b *api.Deployment) int { return cmp.Compare(b.CreateTime, a.CreateTime) })
		all := make([]listed[*api.Deployment], len(shapes))
		for i, shape := range shapes {
			all[i] = listed[*api.Deployment]{shape, shape, byAge(shape.CreateTime, shape.ID)}
		}
		return all
	})
}

// deploymentOwner returns the job of a deployment, or the zero key.
func deploymentOwner(view *state.View, id string) model.JobKey {
	job, _ := view.Deployment(id)
	return cmp.Or(job, &model.Job{}).Key
}

func (a *API) deploymentAllocations(w http.ResponseWriter, r *http.Request) error {
	if err := unfiltered(r); err != nil {
		return err
	}
	id := r.PathValue("id")
	about := func(view *state.View) uint64 { return view.JobRevision(deploymentOwner(view, id)) }
	return queryAbout(a, w, r, about, func(view *state.View) ([]*wire.AllocationStub, error) {
		allocs := view.AllocsOf(deploymentOwner(view, id))
		return a.shaper(view).stubs(slices.DeleteFunc(allocs, func(alloc *model.Alloc) bool { return alloc.Deployment != id })), nil
	})
}

// nextEvaluation names the evaluation of an order that is being given for a deployment.
func nextEvaluation(view *state.View, id string) string {
	if _, deployment := view.Deployment(id); deployment != nil {
		return deployment.NextActID()
	}
	return ""
}

func (a *API) readDeployment(w http.ResponseWriter, r *http.Request) error {
	// Nomad's monitor prints the whole deployment at each answer, so a task's every step must not cause one.
	about := func(view *state.View) uint64 {
		key := deploymentOwner(view, r.PathValue("id"))
		return cmp.Or(max(view.Jobs[key].Modified, view.Progress[key].Modified), view.Revision)
	}
	return queryAbout(a, w, r, about, func(view *state.View) (*api.Deployment, error) {
		job, deployment := view.Deployment(r.PathValue("id"))
		if deployment == nil {
			return nil, orders.ErrNoDeployment
		}
		return deploymentShape(view, job, deployment), nil
	})
}

func (a *API) promoteDeployment(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[api.DeploymentPromoteRequest](r)
	if err != nil {
		return err
	} else if request.All {
		request.Groups = nil
	}
	id := r.PathValue("id")
	var eval string
	index, err := a.change(r, a.Log, "promotion of deployment "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		eval = nextEvaluation(view, id)
		return orders.Promote(view, id, request.Groups, origin)
	})
	if err != nil {
		return err
	}
	return reply(w, index, api.DeploymentUpdateResponse{DeploymentModifyIndex: index, EvalID: eval, EvalCreateIndex: index})
}

func (a *API) failDeployment(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	var answer api.DeploymentUpdateResponse
	if _, err := a.change(r, a.Log, "failure of deployment "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		answer.EvalID, answer.EvalCreateIndex = nextEvaluation(view, id), view.Revision+1
		return orders.Fail(view, id, origin)
	}); err != nil {
		return err
	}
	// The scheduler does the rest, and the answer says whether it has reverted the job.
	a.until(r, func(view *state.View) bool {
		_, deployment := view.Deployment(id)
		if answer.DeploymentModifyIndex = view.Revision; deployment != nil {
			answer.RevertedJobVersion = deployment.RevertedTo
		}
		return !deployment.Active()
	})
	return reply(w, answer.DeploymentModifyIndex, answer)
}
