package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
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
	return query(a, w, r, func(view *state.View) ([]*api.Deployment, error) {
		shapes := []*api.Deployment{}
		for key := range view.Jobs {
			if job := view.Job(key); job != nil {
				shapes = append(shapes, deploymentShapes(view, job)...)
			}
		}
		shapes = slices.DeleteFunc(shapes, func(d *api.Deployment) bool { return !selected(d.Namespace, d.ID) })
		slices.SortFunc(shapes, func(a, b *api.Deployment) int { return cmp.Compare(b.CreateTime, a.CreateTime) })
		return shapes, nil
	})
}

func (a *API) readDeployment(w http.ResponseWriter, r *http.Request) error {
	return query(a, w, r, func(view *state.View) (*api.Deployment, error) {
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
	index, err := a.change(r, a.Log, "promotion of deployment "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		return orders.Promote(view, id, request.Groups, origin)
	})
	if err != nil {
		return err
	}
	return reply(w, index, api.DeploymentUpdateResponse{DeploymentModifyIndex: index})
}

func (a *API) failDeployment(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	if _, err := a.change(r, a.Log, "failure of deployment "+id, func(view *state.View, origin orders.Origin) (state.Update, error) {
		return orders.Fail(view, id, origin)
	}); err != nil {
		return err
	}
	// The scheduler does the rest, and the answer says whether it has reverted the job.
	var answer api.DeploymentUpdateResponse
	a.until(r, func(view *state.View) bool {
		_, deployment := view.Deployment(id)
		if answer.DeploymentModifyIndex = view.Revision; deployment != nil {
			answer.RevertedJobVersion = deployment.RevertedTo
		}
		return !deployment.Active()
	})
	return reply(w, answer.DeploymentModifyIndex, answer)
}
