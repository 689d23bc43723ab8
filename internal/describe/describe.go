// Package describe puts a task's state in the words that people see.
package describe

import (
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/wire"
)

// Tasks describes each task of an allocation.
func Tasks(alloc *model.Alloc, policy lifecycle.Policy, group *lifecycle.Group, now time.Time) []wire.Task {
	tasks := make([]wire.Task, len(group.Tasks))
	for i, task := range group.Tasks {
		restart := policy.Task(task.Name).Restart
		tasks[i] = wire.Task{
			Namespace: alloc.Job.Namespace, Job: alloc.Job.ID, Group: alloc.Group, Task: task.Name,
			AllocID: alloc.ID, AllocName: alloc.Name(),
			State: state(task), Reason: task.Reason, Outcome: string(task.Outcome),
			Restarts: task.Restarts, Interruptions: task.Interruptions,
			AttemptsUsed: task.Budget.UsedAt(restart, now), AttemptsAllowed: restart.Attempts,
		}
		if task.Phase == lifecycle.Restarting {
			tasks[i].NextTry = task.NextTry
		}
		if run := task.Run; run != nil {
			tasks[i].Scope, tasks[i].ReattachedAt = run.Scope, run.ReattachedAt
			if task.Phase == lifecycle.Running {
				tasks[i].PID, tasks[i].StartedAt = run.Main.PID, task.StartedAt
			}
		}
	}
	return tasks
}

func state(task *lifecycle.Task) string {
	switch {
	case task.Phase == lifecycle.Ending, task.Run != nil && task.Run.Stop != nil:
		return "stopping"
	case task.Phase == lifecycle.Waiting && task.Outcome == lifecycle.Interrupted:
		return "interrupted"
	}
	return string(task.Phase)
}
