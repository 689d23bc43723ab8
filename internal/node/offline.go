package node

import (
	"fmt"
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/paths"
	"holdfast/internal/proc"
	"holdfast/internal/records"
	"holdfast/internal/wire"
)

// Offline lists the tasks with no agent running, from the node's records, the keeper's and the cgroups.
// It changes nothing.
func Offline(instance paths.Instance, dataDir string) (wire.TaskList, error) {
	boot, err := proc.BootID()
	if err != nil {
		return wire.TaskList{}, err
	}
	contents, err := records.In(dataDir).Load()
	if err != nil {
		return wire.TaskList{}, err
	}
	var list wire.TaskList
	for path, damage := range contents.Damaged {
		list.Warnings = append(list.Warnings, fmt.Sprintf("cannot list the tasks in %s, since %v", path, damage))
	}
	var listed []listedTask
	for _, record := range contents.Records {
		a := &allocation{Record: record}
		a.policy = lifecycle.NewPolicy(a.Spec.Job, a.taskGroup(), 0)
		m := &lifecycle.Machine{Policy: a.policy, Group: a.Group, Now: time.Now(), Boot: boot}
		ended := map[string]bool{}
		for _, task := range a.Group.Tasks {
			ended[task.Name] = task.Run != nil && !catchUp(m, task, instance, contents)
		}
		for _, task := range a.list() {
			if state := a.Group.Task(task.Task.Task); ended[state.Name] {
				task = listedTask{Task: task.Task}
				task.State, task.Scope, task.Outcome = string(lifecycle.Dead), "", string(state.Run.Result.Outcome)
			}
			listed = append(listed, task)
		}
	}
	list.Tasks = measure(listed)
	return list, nil
}

// catchUp applies what has happened to a task's run since the agent left, and reports whether it is still there.
func catchUp(m *lifecycle.Machine, task *lifecycle.Task, instance paths.Instance, contents records.Contents) bool {
	run := task.Run
	if seen, found := recordedRun(instance, contents.Exits, run.ID); found {
		m.Observe(task, seen)
	}
	if run.Boot == m.Boot {
		if populated, err := run.Cgroup.Populated(); run.Cgroup.Path == "" || populated || err != nil {
			return true
		}
	}
	m.Lost(task, "its processes are gone")
	return false
}
