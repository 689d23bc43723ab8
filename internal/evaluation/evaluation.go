// Package evaluation shows what was done to a job, and what the scheduler made of it, as Nomad's evaluations.
// None is stored: each follows from the job's records, and so outlasts the agent.
package evaluation

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

// triggers holds Nomad's words for the acts that it does not call job-register.
var triggers = map[model.Verb]string{
	model.VerbScale: "job-scaling", model.VerbForce: "periodic-job", model.VerbLaunch: "periodic-job",
	model.VerbStop: "job-deregister", model.VerbPurge: "job-deregister", model.VerbStopAlloc: "alloc-stop",
	model.VerbAutoRevert: "deployment-watcher", model.VerbPromote: "deployment-watcher", model.VerbFail: "deployment-watcher",
}

// keys names the jobs that have evaluations, which includes those just purged.
func keys(view *state.View) []model.JobKey {
	all := make([]model.JobKey, 0, len(view.Jobs))
	for key := range view.Jobs {
		all = append(all, key)
	}
	for key := range view.Progress {
		if view.Jobs[key].Value == nil {
			all = append(all, key)
		}
	}
	return all
}

// All returns every evaluation, newest first.
func All(view *state.View) []*wire.Evaluation {
	var evals []*wire.Evaluation
	for _, key := range keys(view) {
		evals = append(evals, Of(view, key)...)
	}
	slices.SortFunc(evals, func(a, b *wire.Evaluation) int {
		return cmp.Or(cmp.Compare(b.CreateTime, a.CreateTime), strings.Compare(a.ID, b.ID))
	})
	return evals
}

// IDs returns the IDs of a job's evaluations, at less cost than Of.
func IDs(view *state.View, key model.JobKey) []string {
	var ids []string
	for _, act := range view.Acts(key) {
		ids = append(ids, act.ID)
	}
	if job := view.Job(key); job != nil && len(unplaced(view, job)) > 0 {
		ids = append(ids, blockedID(job))
	}
	return ids
}

// JobOf returns the job of an evaluation, or the zero key.
func JobOf(view *state.View, id string) model.JobKey {
	for _, key := range keys(view) {
		if slices.Contains(IDs(view, key), id) {
			return key
		}
	}
	return model.JobKey{}
}

// IDFor names the evaluation that placed an allocation, or last updated it.
func IDFor(view *state.View, alloc *model.Alloc) string {
	if previous := view.Allocs[alloc.Previous].Value; previous != nil && previous.StopAct != nil && previous.JobVersion == alloc.JobVersion {
		return previous.StopAct.ID
	}
	return model.VersionActID(alloc.Incarnation, alloc.JobVersion)
}

// Of returns a job's evaluations, newest first.
func Of(view *state.View, key model.JobKey) []*wire.Evaluation {
	evals := []*wire.Evaluation{}
	job, acts := view.Jobs[key].Value, view.Acts(key)
	for _, act := range slices.Backward(acts) {
		eval := &wire.Evaluation{Holdfast: shape(act), Evaluation: api.Evaluation{
			ID: act.ID, Namespace: key.Namespace, JobID: key.ID, TriggeredBy: cmp.Or(triggers[act.Verb], "job-register"), Status: api.EvalStatusComplete,
			CreateIndex: cmp.Or(act.Revision, view.Jobs[key].Created), CreateTime: act.At.UnixNano(), ModifyTime: act.At.UnixNano(),
		}}
		eval.ModifyIndex = max(eval.CreateIndex, view.Progress[key].Modified)
		evals = append(evals, eval)
		if job == nil {
			continue
		}
		spec := view.CurrentSpec(job).Job
		eval.Type, eval.Priority, eval.JobModifyIndex = *spec.Type, *spec.Priority, view.Jobs[key].Modified
		conclude(&eval.Evaluation, view, job, act)
		if eval.BlockedEval != "" && act.Verb.MakesVersion() {
			evals = slices.Insert(evals, len(evals)-1, blocked(eval))
		}
	}
	return evals
}

// ActsAt returns the act that made a version of a job, and those that followed while it was the current one.
func ActsAt(view *state.View, job *model.Job, version uint64) []wire.Act {
	var acts []wire.Act
	for _, act := range view.Acts(job.Key) {
		if act.Version == version && act.Verb != model.VerbPurge { // a purge was of an earlier job of that name
			acts = append(acts, shape(act))
		}
	}
	return acts
}

func shape(act model.Act) wire.Act {
	return wire.Act{EvalID: act.ID, Action: string(act.Verb), Detail: act.Detail, By: act.By, At: act.At, Version: act.Version}
}

// conclude adds what the scheduler has made of an act.
func conclude(eval *api.Evaluation, view *state.View, job *model.Job, act model.Act) {
	settled := view.SettledProgress(job.Key) != nil
	pending := !settled && act.ID == job.LastAct().ID
	var deployment *model.Deployment
	switch {
	case act.Verb.MakesVersion():
		deployment = deploymentOf(view, job, act.Version)
		if act.Version == job.Current().Number {
			addFailures(eval, view, job, unplaced(view, job))
		}
	case act.Verb == model.VerbPromote:
		deployment = deploymentOf(view, job, act.Version)
	case act.Verb == model.VerbFail:
		deployment = deploymentOf(view, job, act.Version)
		if pending = deployment.Active(); deployment != nil && deployment.RevertedTo != nil {
			deployment = deploymentOf(view, job, act.Version+1)
			pending = deployment == nil && !settled
		}
	case act.Verb == model.VerbStopAlloc:
		if alloc := awaitingSuccessor(view, job, act); alloc != nil {
			if refusal, refused := unplaced(view, job)[alloc.Group]; refused {
				addFailures(eval, view, job, map[string]model.Unplaced{alloc.Group: refusal})
			} else {
				pending = view.Statuses[alloc.ID].Value.End() == nil
			}
		}
	}
	if pending {
		eval.Status = api.EvalStatusPending
	}
	if deployment != nil {
		eval.DeploymentID = deployment.ID
	}
}

func deploymentOf(view *state.View, job *model.Job, version uint64) *model.Deployment {
	all := view.Deployments(job)
	if i := slices.IndexFunc(all, func(d model.Deployment) bool { return d.JobVersion == version }); i >= 0 {
		return &all[i]
	}
	return nil
}

// awaitingSuccessor returns the allocation that the act stopped, if its job may yet replace it.
func awaitingSuccessor(view *state.View, job *model.Job, act model.Act) *model.Alloc {
	allocs := view.AllocsOf(job.Key)
	stopped := allocs[slices.IndexFunc(allocs, func(alloc *model.Alloc) bool { return alloc.StopAct != nil && alloc.StopAct.ID == act.ID })]
	if job.Stop != nil || !job.InRound(stopped) || slices.ContainsFunc(allocs, func(alloc *model.Alloc) bool { return alloc.Previous == stopped.ID }) {
		return nil
	}
	return stopped
}

func unplaced(view *state.View, job *model.Job) map[string]model.Unplaced {
	if progress := view.SettledProgress(job.Key); progress != nil {
		return progress.Pending
	}
	return nil
}

func addFailures(eval *api.Evaluation, view *state.View, job *model.Job, pending map[string]model.Unplaced) {
	if len(pending) == 0 {
		return
	}
	eval.FailedTGAllocs, eval.BlockedEval, eval.QueuedAllocations = Failures(view, pending), blockedID(job), map[string]int{}
	for group, unplaced := range pending {
		eval.QueuedAllocations[group] = unplaced.Count
	}
}

// Failures puts the scheduler's reasons where Nomad's clients print them.
func Failures(view *state.View, pending map[string]model.Unplaced) map[string]*api.AllocationMetric {
	if len(pending) == 0 {
		return nil
	}
	failures, nodes := map[string]*api.AllocationMetric{}, len(view.Nodes)
	for group, unplaced := range pending {
		failures[group] = &api.AllocationMetric{
			NodesEvaluated: nodes, NodesFiltered: nodes, CoalescedFailures: unplaced.Count - 1, ConstraintFiltered: map[string]int{unplaced.Reason: nodes},
		}
	}
	return failures
}

func blockedID(job *model.Job) string {
	return model.DerivedID(model.VersionActID(job.Incarnation, job.Current().Number), api.EvalStatusBlocked)
}

// blocked stands for the work that an evaluation has left unplaced, for as long as there is any.
func blocked(cause *wire.Evaluation) *wire.Evaluation {
	eval := *cause
	eval.ID, eval.PreviousEval, eval.BlockedEval, eval.DeploymentID = cause.BlockedEval, cause.ID, "", ""
	eval.TriggeredBy, eval.Status, eval.StatusDescription = "queued-allocs", api.EvalStatusBlocked, "created to place remaining allocations"
	eval.CreateTime++ // so that it sorts after its cause
	return &eval
}
