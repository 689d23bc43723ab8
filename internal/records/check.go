package records

import (
	"slices"

	"holdfast/internal/lifecycle"
)

// whole reports whether a record has all that the node relies on. A checksum shows only that a
// file is as it was written.
func (r Record) whole(id string) bool {
	return r.Alloc != nil && r.Alloc.ID == id && r.Group != nil && !slices.ContainsFunc(r.Group.Tasks, isBroken)
}

func isBroken(task *lifecycle.Task) bool {
	if task == nil {
		return true
	}
	switch task.Phase {
	case lifecycle.Starting, lifecycle.Running:
		return task.Run == nil
	case lifecycle.Ending:
		return task.Run == nil || task.Run.Result == nil
	case lifecycle.Waiting, lifecycle.Restarting, lifecycle.Dead:
		return task.Run != nil
	}
	return false // a later release may have more phases
}

// fitsItsJob reports whether the job has the record's group.
func (r Record) fitsItsJob() bool {
	return r.Spec != nil && r.Spec.Job.LookupTaskGroup(r.Alloc.Group) != nil
}
