package orders

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"holdfast/internal/model"
	"holdfast/internal/state"
)

// ErrNoDeployment is in Nomad's words.
var ErrNoDeployment = errors.New("deployment not found")

func editDeployment(view *state.View, id string, act model.Act, edit func(*model.Deployment) error) (state.Update, error) {
	job, deployment := view.Deployment(id)
	if deployment == nil {
		return state.Update{}, ErrNoDeployment
	} else if !deployment.Active() {
		return state.Update{}, refuse("it is over: %s", deployment.Description)
	}
	row := view.Progress[job.Key]
	progress := *row.Value
	var update state.Update
	deployment = progress.EditDeployment() // only the newest can be active
	err := edit(deployment)
	act.ID, act.Version = deployment.NextActID(), deployment.JobVersion
	deployment.Acts = append(slices.Clone(deployment.Acts), act)
	update.Add(state.PutProgress(job.Key, &progress).IfUnchanged(row.Modified))
	return update, err
}

// Promote lets the canaries of those groups, or of all if none is named, take over.
func Promote(view *state.View, id string, groups []string, origin Origin) (state.Update, error) {
	return editDeployment(view, id, origin.act(view, model.VerbPromote, strings.Join(groups, ", ")), func(d *model.Deployment) error {
		if d.FailedBy != "" {
			return refuse("it was marked as failed by %s", d.FailedBy)
		}
		for _, name := range groups {
			if _, deployed := d.Groups[name]; !deployed {
				return refuse("it has no group %q", name)
			}
		}
		promoted := false
		for _, name := range slices.Sorted(maps.Keys(d.Groups)) {
			group := d.Groups[name]
			if !group.AwaitsPromotion() || len(groups) > 0 && !slices.Contains(groups, name) {
				continue
			} else if group.Healthy < group.Canaries {
				return refuse("group %q has %d of %d healthy canaries; wait for them, or fail the deployment", name, group.Healthy, group.Canaries)
			}
			d.Groups[name], d.Updated, promoted = group.Promote(origin.Now), origin.Now, true
		}
		if !promoted {
			return refuse("it has no canaries to promote")
		}
		return nil
	})
}

// Fail has the scheduler fail a deployment, and revert the job if that asks for it.
func Fail(view *state.View, id string, origin Origin) (state.Update, error) {
	return editDeployment(view, id, origin.act(view, model.VerbFail, ""), func(d *model.Deployment) error {
		d.FailedBy = origin.By
		return nil
	})
}
