package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/evaluation"
	"holdfast/internal/jobdiff"
	"holdfast/internal/model"
	"holdfast/internal/scheduler"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

// planJob asks the real scheduler about a view in which the job has been registered.
func (a *API) planJob(w http.ResponseWriter, r *http.Request, path model.JobKey) error {
	request, spec, warnings, err := a.readSpec(r, path)
	if err != nil {
		return err
	}
	key, from := spec.Key(), origin(r)
	return query(a, w, r, func(view *state.View) (wire.Plan, error) {
		update, err := request.register(view, spec, from)
		if err != nil {
			return wire.Plan{}, err
		}
		foreseen, err := view.After(update)
		if err != nil {
			return wire.Plan{}, err
		}
		preview := scheduler.NewPlanner(foreseen, from.Now, from.Now, [32]byte{}).Preview(key)

		answer := wire.Plan{Pending: pendingLines(preview.Pending)}
		answer.Warnings, answer.NextPeriodicLaunch = strings.Join(warnings, "\n"), spec.NextLaunch(from.Now)
		answer.Annotations = &api.PlanAnnotations{DesiredTGUpdates: preview.Updates}
		var old *api.Job
		if job := view.Job(key); job != nil {
			old, answer.JobModifyIndex = view.CurrentSpec(job).Job, view.Jobs[key].Modified
		}
		answer.Diff = jobdiff.Diff(old, spec.Job)
		annotate(answer.Diff, preview.Updates)
		answer.FailedTGAllocs = evaluation.Failures(view, preview.Pending)
		return answer, nil
	})
}

// annotate says in Nomad's words what each difference will cause.
func annotate(diff *api.JobDiff, updates map[string]*api.DesiredUpdates) {
	for _, group := range diff.TaskGroups {
		counts := cmp.Or(updates[group.Name], &api.DesiredUpdates{})
		group.Updates = map[string]uint64{
			"create": counts.Place, "destroy": counts.Stop, "canary": counts.Canary, "ignore": counts.Ignore,
			"create/destroy update": counts.DestructiveUpdate, "in-place update": counts.InPlaceUpdate,
		}
		maps.DeleteFunc(group.Updates, func(_ string, count uint64) bool { return count == 0 })
		if i := slices.IndexFunc(group.Fields, func(f *api.FieldDiff) bool { return f.Name == "Count" && f.Type != "None" }); i >= 0 {
			if counts.Place > 0 {
				group.Fields[i].Annotations = []string{"forces create"}
			} else if counts.Stop > 0 {
				group.Fields[i].Annotations = []string{"forces destroy"}
			}
		}
		for _, task := range group.Tasks {
			switch {
			case counts.DestructiveUpdate > 0: // every task of the group goes, changed or not
				task.Annotations = []string{"forces create/destroy update"}
			case task.Type == "Added":
				task.Annotations = []string{"forces create"}
			case task.Type == "Deleted":
				task.Annotations = []string{"forces destroy"}
			case task.Type == "Edited" && counts.InPlaceUpdate > 0:
				task.Annotations = []string{"forces in-place update"}
			}
		}
	}
}
