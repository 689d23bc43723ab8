package events

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/wire"
)

func (t *Teller) deployments(key model.JobKey) {
	job, was, now := t.progressOf(key)
	if job == nil {
		return
	}
	for _, d := range now.Deployments {
		var last model.Deployment
		if i := slices.IndexFunc(was.Deployments, func(old model.Deployment) bool { return old.ID == d.ID }); i >= 0 {
			last = was.Deployments[i]
		}
		if !reflect.DeepEqual(last, d) {
			t.deployment(job, last, d)
		}
	}
}

func (t *Teller) deployment(job *model.Job, was, d model.Deployment) {
	kind, acts := PlanResult, d.Acts[min(len(was.Acts), len(d.Acts)):]
	var notes []wire.Note
	for _, act := range acts {
		notes, kind = append(notes, t.actNote(job.Key.ID, "Deployment", act)), DeploymentStatusUpdate
	}
	for _, name := range slices.Sorted(maps.Keys(was.Groups)) {
		switch last, group := was.Groups[name], d.Groups[name]; {
		case group.Promoted && !last.Promoted:
			kind = DeploymentPromotion
			notes = append(notes, t.note(job.Key.ID, "Deployment", fmt.Sprintf("version %d: the canaries of group %q are promoted", d.JobVersion, name)))
		case kind == PlanResult && (group.Healthy != last.Healthy || group.Unhealthy != last.Unhealthy):
			kind = DeploymentAllocHealth
		}
	}
	if d.Status != was.Status || d.Description != was.Description {
		notes = append(notes, t.note(job.Key.ID, "Deployment", fmt.Sprintf("version %d: %s", d.JobVersion, d.Description)))
	}
	if was.ID != "" && d.Status != was.Status {
		if kind == DeploymentPromotion { // a reader may wait for either
			t.emit(api.TopicDeployment, kind, d.ID, job, nil, job.Key.ID)
		}
		kind = DeploymentStatusUpdate
	}
	t.emit(api.TopicDeployment, kind, d.ID, job, notes, job.Key.ID)
	for _, act := range acts {
		t.evaluation(job, act)
	}
}
