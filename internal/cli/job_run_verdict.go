package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/nomad/api"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// runState is how far a submitted job has come. It is the Result in the JSON of `job run`.
type runState string

const (
	runWaiting    runState = "waiting"
	runRegistered runState = "registered"
	runStarted    runState = "started"
	runDeployed   runState = "deployed"
	// runPromotable is a deployment that waits for nothing but its promotion.
	runPromotable runState = "promotable"
	// runReverted is a failed deployment that was rolled back.
	runReverted runState = "reverted"
	runFinished runState = "finished"
	runUnplaced runState = "unplaced"
	runFailed   runState = "failed"
)

// verdict is a runState with its explanation, a line for each cause.
type verdict struct {
	state   runState
	reasons []string
}

// runView is what a monitor knows at one moment.
type runView struct {
	job         *api.Job
	detail      wire.JobDetail
	allocs      []wire.AllocationStub
	deployments []*api.Deployment
	// fresh holds the events that came after the submission.
	fresh []taskEvent
	now   time.Time
}

func isBatch(job *api.Job) bool {
	return valueOf(job.Type) == api.JobTypeBatch || valueOf(job.Type) == api.JobTypeSysbatch
}

func isParent(job *api.Job) bool { return job.IsPeriodic() || job.IsParameterized() }

// judge decides by the tasks alone whether a job has started.
func (v runView) judge() verdict {
	if !v.detail.Settled {
		return verdict{state: runWaiting}
	}
	var failures []string
	var current, up, waiting int
	for _, alloc := range v.allocs {
		if !alloc.Holdfast.Current {
			continue
		}
		current++
		for _, task := range groupTasks(v.job, alloc.TaskGroup) {
			switch state, why := v.judgeTask(alloc, task); state {
			case runFailed:
				failures = append(failures, fmt.Sprintf("task %q of %s %s", task.Name, alloc.Name, why))
			case runStarted:
				// A service's finished hook is fine, but it is not running.
				if isBatch(v.job) || taskDetail(alloc.Holdfast, task.Name).State != stateDead {
					up++
				}
			case runWaiting:
				waiting++
			default:
			}
		}
	}
	switch {
	case v.detail.Outcome == outcomeStopped && valueOf(v.job.Stop):
		return verdict{runRegistered, []string{"it is stopped, as its file asks"}}
	case v.detail.Outcome == outcomeStopped:
		return verdict{runFailed, []string{"it was stopped before its tasks ran"}}
	case len(failures) > 0:
		return verdict{runFailed, failures}
	case len(v.obstacles()) > 0:
		return verdict{runUnplaced, v.obstacles()}
	case v.detail.Outcome == outcomeFailed && (up == 0 || !isBatch(v.job)):
		return verdict{runFailed, []string{"it has failed, and will not be tried again"}}
	case v.detail.Outcome != "":
		return verdict{runFinished, []string{v.detail.Outcome}}
	case waiting > 0, current < leastAllocs(v.job):
		return verdict{state: runWaiting}
	case !v.detail.NextLaunch.IsZero():
		return verdict{runRegistered, []string{"its next launch is at " + render.Moment(v.detail.NextLaunch, v.now)}}
	case current == 0:
		return verdict{runRegistered, []string{"it has nothing to run now"}}
	default:
		return verdict{runStarted, []string{english.Plural(up, "task", "") + " in " + english.Plural(current, "allocation", "")}}
	}
}

// obstacles lists what keeps wanted work from starting, and will not pass by itself.
func (v runView) obstacles() []string {
	if !v.detail.Settled {
		return nil
	}
	obstacles := slices.Clone(v.detail.Pending)
	for _, alloc := range v.allocs {
		if i := slices.IndexFunc(alloc.Holdfast.Tasks, waitsForPort); i >= 0 && alloc.Holdfast.Current {
			obstacles = append(obstacles, alloc.Name+" is "+alloc.Holdfast.Tasks[i].Reason)
		}
	}
	return obstacles
}

// waitsForPort reports whether another program holds a port of the task's.
func waitsForPort(task wire.Task) bool { return strings.HasPrefix(task.Reason, "waiting for port") }

// leastAllocs is how many current allocations the job must have before their tasks can speak for it.
func leastAllocs(job *api.Job) int {
	if isParent(job) {
		return 0
	}
	wanted := 0
	for _, group := range job.TaskGroups {
		wanted += *cmp.Or(group.Count, new(1))
	}
	switch valueOf(job.Type) {
	case api.JobTypeSystem, api.JobTypeSysbatch:
		return 0
	case api.JobTypeBatch:
		// Those that have finished may have been collected.
		return min(wanted, 1)
	default:
		return wanted
	}
}

var startFailures = []string{api.TaskDriverFailure, api.TaskSetupFailure, api.TaskFailedValidation, api.TaskArtifactDownloadFailed}

// judgeTask returns runStarted, runWaiting, runFailed with a reason, or runRegistered for a task
// that is not waited for.
func (v runView) judgeTask(alloc wire.AllocationStub, spec *api.Task) (runState, string) {
	hook := valueOf(spec.Lifecycle).Hook
	if hook == api.TaskLifecycleHookPoststop {
		return runRegistered, ""
	}
	task := taskDetail(alloc.Holdfast, spec.Name)
	history := valueOf(alloc.TaskStates[spec.Name])
	failed := func(what, why string) (runState, string) {
		return runFailed, fmt.Sprintf("%s: %s; %s", what, cmp.Or(why, "no reason was given"), v.nextTry(alloc, task))
	}

	exited := false
	for _, event := range v.fresh {
		if event.allocID != alloc.ID || event.task != spec.Name {
			continue
		}
		if slices.Contains(startFailures, event.kind) {
			return failed("failed to start", event.text)
		}
		exited = exited || event.kind == api.TaskTerminated
	}
	hasStarted := !history.StartedAt.IsZero() ||
		slices.ContainsFunc(history.Events, func(e *api.TaskEvent) bool { return e.Type == api.TaskStarted })
	isDown := task.State == stateRestarting || task.State == stateDead
	switch {
	case isBatch(v.job) && hasStarted && hook != api.TaskLifecycleHookPrestart:
		// However soon it ends, so that the exit code does not depend on a race.
		return runStarted, ""
	case (isDown || exited) && (task.Outcome == outcomeFailed || task.Outcome == outcomeUnknown):
		return failed("failed", cmp.Or(lastFailure(history.Events), task.Reason))
	case task.State == stateRunning, task.Outcome == outcomeSucceeded:
		return runStarted, ""
	case alloc.ClientStatus == api.AllocClientStatusFailed:
		return failed("did not run", cmp.Or(task.Reason, alloc.ClientDescription))
	case alloc.ClientStatus == api.AllocClientStatusComplete && hasStarted:
		return runStarted, ""
	default:
		return runWaiting, ""
	}
}

func lastFailure(events []*api.TaskEvent) string {
	for _, event := range slices.Backward(events) {
		if event.Type == api.TaskTerminated || slices.Contains(startFailures, event.Type) {
			return eventText(event)
		}
	}
	return ""
}

func (v runView) nextTry(alloc wire.AllocationStub, task wire.Task) string {
	detail := alloc.Holdfast
	switch {
	case task.NextTry.After(v.now):
		return fmt.Sprintf("it will be tried again %s (%d of %d restart attempts used)", render.Relative(task.NextTry, v.now), task.AttemptsUsed, task.AttemptsAllowed)
	case task.State != stateDead && !hasEnded(alloc):
		return "it is being tried again"
	case detail.RescheduleAt.After(v.now):
		return "it will be tried again in a new allocation " + render.Relative(detail.RescheduleAt, v.now)
	case !detail.RescheduleAt.IsZero(), detail.ReschedulesAllowed < 0, detail.ReschedulesUsed < detail.ReschedulesAllowed:
		return "it will be tried again in a new allocation"
	default:
		return "it will not be tried again"
	}
}
