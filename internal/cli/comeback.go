package cli

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

// comeback is an allocation that was told to restart or to stop, and whose work should run again.
type comeback struct {
	allocID string
	// tasks restart in place. With none, the allocation is replaced.
	tasks []string
}

// judgeComebacks decides whether all of them run again.
func (v runView) judgeComebacks(comebacks []comeback) verdict {
	found := map[runState][]string{}
	for _, c := range comebacks {
		state, why := v.judgeComeback(c)
		found[state] = append(found[state], why)
	}
	switch obstacles := v.obstacles(); {
	case len(found[runFailed]) > 0:
		return verdict{runFailed, found[runFailed]}
	case len(found[runUnplaced]) > 0 && len(obstacles) > 0:
		return verdict{runUnplaced, obstacles}
	case len(found[runWaiting])+len(found[runUnplaced]) > 0:
		return verdict{state: runWaiting}
	case len(found[runStarted]) == 0:
		return verdict{runRegistered, found[runRegistered]}
	default:
		return verdict{runStarted, []string{english.Plural(len(found[runStarted]), "allocation", "") + " came back"}}
	}
}

// judgeComeback returns runUnplaced where an obstacle, if the job has one, would explain the wait.
func (v runView) judgeComeback(c comeback) (runState, string) {
	alloc, known := v.alloc(c.allocID)
	switch {
	case !known:
		return runFailed, fmt.Sprintf("allocation %s is gone", c.allocID)
	case len(c.tasks) > 0:
		return v.judgeFreshRuns(alloc, c.tasks)
	case !hasEnded(alloc), !v.detail.Settled:
		return runWaiting, ""
	}
	if next, replaced := v.alloc(alloc.NextAllocation); replaced {
		return v.judgeFreshRuns(next, v.startingTasks(next.TaskGroup))
	}
	if v.detail.Outcome != "" || alloc.Holdfast.Outcome == outcomeSucceeded {
		return runRegistered, alloc.Name + " has ended, and needs no replacement"
	}
	return runUnplaced, ""
}

// judgeFreshRuns decides whether the named tasks have come up since the order.
func (v runView) judgeFreshRuns(alloc wire.AllocationStub, names []string) (runState, string) {
	state := runStarted
	for _, spec := range groupTasks(v.job, alloc.TaskGroup) {
		if !slices.Contains(names, spec.Name) {
			continue
		}
		tried := slices.ContainsFunc(v.fresh, func(e taskEvent) bool {
			return e.allocID == alloc.ID && e.task == spec.Name && (e.kind == api.TaskStarted || slices.Contains(startFailures, e.kind))
		})
		switch result, why := v.judgeTask(alloc, spec); {
		case tried && result == runFailed:
			return runFailed, fmt.Sprintf("task %q of %s %s", spec.Name, alloc.Name, why)
		case waitsForPort(taskDetail(alloc.Holdfast, spec.Name)):
			state = runUnplaced
		case state == runStarted && (!tried || result == runWaiting):
			state = runWaiting
		}
	}
	if state != runStarted && hasEnded(alloc) {
		return runFailed, fmt.Sprintf("%s ended before it ran again: %s", alloc.Name, alloc.ClientDescription)
	}
	return state, ""
}

func (v runView) alloc(id string) (wire.AllocationStub, bool) {
	if i := slices.IndexFunc(v.allocs, func(alloc wire.AllocationStub) bool { return alloc.ID == id }); i >= 0 {
		return v.allocs[i], true
	}
	return wire.AllocationStub{}, false
}

// startingTasks names the tasks that run when a group starts.
func (v runView) startingTasks(group string) (names []string) {
	for _, task := range groupTasks(v.job, group) {
		if valueOf(task.Lifecycle).Hook != api.TaskLifecycleHookPoststop {
			names = append(names, task.Name)
		}
	}
	return names
}
