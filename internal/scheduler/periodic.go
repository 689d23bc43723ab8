package scheduler

import (
	"slices"
	"time"

	"holdfast/internal/model"
	"holdfast/internal/state"
)

// launch makes a periodic job's child if one is due. However many starts were missed, one is made up.
func (j *jobPlan) launch() {
	since := j.job.Current().Submitted
	if j.progress.LastLaunch.After(since) {
		since = j.progress.LastLaunch
	}
	due := j.spec.NextLaunch(since)
	if !due.IsZero() && !due.After(j.now) {
		if following := j.spec.NextLaunch(due); !following.IsZero() && !following.After(j.now) {
			due = j.now.Truncate(time.Second)
		}
		child := j.spec.PeriodicChild(due)
		switch {
		case *j.spec.Job.Periodic.ProhibitOverlap && slices.ContainsFunc(j.view.Children(j.job.Key), j.view.Unfinished):
			j.note("skipping the start at %s: the last one is still running, and prohibit_overlap is set", due.Format(time.RFC3339))
		case j.view.Jobs[child.Key()].Value == nil:
			job := model.NewJob(child, j.newID(), j.now).WithAct(j.act(model.VerbLaunch, ""))
			// With the progress, so that a crash can neither lose the start nor repeat it.
			j.withProgress = append(j.withProgress, state.PutSpec(child), state.PutJob(child.Key(), job).IfUnchanged(0))
			j.note("starting %s, due at %s", child.Key().ID, due.Format(time.RFC3339))
		}
		j.progress.LastLaunch = due
		due = j.spec.NextLaunch(due)
	}
	if j.progress.NextLaunch = due; !due.IsZero() {
		j.wakeAt(due)
	}
}
