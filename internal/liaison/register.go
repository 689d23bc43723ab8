package liaison

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/records"
	"holdfast/internal/state"
)

// Register returns what the store lacks of a node and of what it holds. It must be stored before
// anything is scheduled. This one path serves a damaged store, a deleted one and an older one.
func Register(view *state.View, self *model.Node, held []records.Record) state.Update {
	var update state.Update
	if !reflect.DeepEqual(view.Nodes[self.ID].Value, self) {
		update.Add(state.PutNode(self))
	}
	byJob := map[model.JobKey][]records.Record{}
	for _, record := range held {
		byJob[record.Alloc.Job] = append(byJob[record.Alloc.Job], record)
	}
	for _, key := range slices.SortedFunc(maps.Keys(byJob), func(a, b model.JobKey) int { return strings.Compare(a.String(), b.String()) }) {
		written := map[model.SpecID]bool{}
		for _, record := range byJob[key] {
			if id := record.Spec.ID; view.Specs[key][id] == nil && !written[id] {
				written[id] = true
				update.Add(state.PutSpec(record.Spec))
			}
		}
		if view.Jobs[key].Value == nil {
			job, progress := rebuildJob(byJob[key])
			update.Add(state.PutJob(key, job).IfUnchanged(0), state.PutProgress(key, progress))
		}
		for _, record := range byJob[key] {
			if id := record.Alloc.ID; view.Allocs[id].Value == nil {
				update.Add(state.PutAlloc(record.Alloc).IfUnchanged(0), state.PutStatus(id, &model.Status{Alloc: id, Group: record.Group}))
			}
		}
	}
	return update
}

// rebuildJob works out what was last asked of a job from its allocations.
func rebuildJob(held []records.Record) (*model.Job, *model.Progress) {
	newest := slices.MaxFunc(held, func(a, b records.Record) int {
		return cmp.Or(cmp.Compare(a.Alloc.Serial, b.Alloc.Serial), a.Alloc.Created.Compare(b.Alloc.Created))
	}).Alloc
	job := &model.Job{Key: newest.Job, Incarnation: newest.Incarnation, Round: newest.Round, Stop: newest.Stop, Purged: true}
	var current records.Record
	finished := true
	for _, record := range held {
		alloc := record.Alloc
		if !job.InRound(alloc) {
			continue
		}
		if current.Alloc == nil || alloc.JobVersion > current.Alloc.JobVersion {
			current = record
		}
		if alloc.Stop == nil {
			job.Stop = nil
			finished = finished && record.Group.End != nil
		}
		job.Purged = job.Purged && alloc.Collect
	}
	job.Versions = []model.Version{{Number: current.Alloc.JobVersion, Spec: current.Spec.ID, Submitted: current.Alloc.Created}}
	job.Parent = *current.Spec.Job.ParentID
	if job.Purged && job.Stop == nil {
		job.Stop = &lifecycle.Order{Outcome: lifecycle.Stopped, Reason: "the job was purged"}
	}
	progress := &model.Progress{Incarnation: job.Incarnation, Round: job.Round}
	if finished && current.Spec.Batch() && job.Stop == nil {
		progress.Results = collectedResults(current.Spec, job, held)
	}
	return job, progress
}

// collectedResults settles the places of an ended batch job that have no allocation any more.
// They may have succeeded and been collected, so they must not run again; nor can they count as success.
func collectedResults(spec *model.Spec, job *model.Job, held []records.Record) map[string]model.Results {
	results := map[string]model.Results{}
	for _, group := range spec.Job.TaskGroups {
		missing := model.Results{Spec: spec.ID}
		for index := range *group.Count {
			if !spec.PerNode() && !slices.ContainsFunc(held, func(r records.Record) bool {
				return job.InRound(r.Alloc) && r.Alloc.Group == *group.Name && r.Alloc.Index == index
			}) {
				missing.Failed = append(missing.Failed, (&model.Alloc{Index: index}).Place())
			}
		}
		results[*group.Name] = missing
	}
	return results
}

// Lacks reports whether the store is missing any of a node's allocations.
func Lacks(view *state.View, held []records.Record) bool {
	return slices.ContainsFunc(held, func(record records.Record) bool { return view.Allocs[record.Alloc.ID].Value == nil })
}
