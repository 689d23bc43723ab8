package node

import (
	"context"
	"time"

	"holdfast/cgroup"
	"holdfast/internal/lifecycle"
	"holdfast/internal/paths"
	"holdfast/internal/proc"
	"holdfast/internal/records"
	"holdfast/internal/why"
	"holdfast/internal/wire"
)

// Allocs returns the allocations as the loop has them, which may be ahead of the store.
func (n *Node) Allocs(ctx context.Context) ([]*why.Alloc, error) {
	return ask(ctx, n, func() []*why.Alloc {
		allocs := make([]*why.Alloc, 0, len(n.allocs))
		for _, a := range n.allocs {
			known := &why.Alloc{Alloc: a.Alloc, Spec: a.Spec, State: a.Group.Clone()}
			if hold := n.holdFor(a); hold != nil {
				known.Hold = new(*hold)
			}
			allocs = append(allocs, known)
		}
		return allocs
	})
}

// RecordedAllocs is Allocs with no agent: the records, and what has happened to their runs since. It changes nothing.
func RecordedAllocs(instance paths.Instance, contents records.Contents) ([]*why.Alloc, error) {
	boot, err := proc.BootID()
	if err != nil {
		return nil, err
	}
	allocs := make([]*why.Alloc, len(contents.Records))
	for i, record := range contents.Records {
		policy := lifecycle.NewPolicy(record.Spec.Job, record.Spec.Job.LookupTaskGroup(record.Alloc.Group), 0)
		m := &lifecycle.Machine{Policy: policy, Group: record.Group.Clone(), Now: time.Now(), Boot: boot}
		for _, task := range m.Group.Tasks {
			if task.Run != nil {
				catchUp(m, task, instance, contents)
			}
		}
		allocs[i] = &why.Alloc{Alloc: record.Alloc, Spec: record.Spec, State: m.Group}
	}
	return allocs, nil
}

// measuredTask is a running task, with its cgroup's first reading.
type measuredTask struct {
	wire.TaskLoad
	cgroup cgroup.Group
	cpu    time.Duration
	at     time.Time
}

// Loads measures every running task, with its CPU as the mean over that time, or until cut is closed.
func (n *Node) Loads(ctx context.Context, over time.Duration, cut <-chan struct{}) ([]wire.TaskLoad, error) {
	tasks, err := ask(ctx, n, n.measurable)
	if err != nil {
		return nil, err
	}
	for i := range tasks {
		usage, _ := tasks[i].cgroup.Usage() // if it has just ended, the second reading fails too
		tasks[i].cpu, tasks[i].at = usage.UserCPU+usage.SystemCPU, time.Now()
	}
	select {
	case <-time.After(over):
	case <-cut:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	loads := []wire.TaskLoad{}
	for _, task := range tasks {
		usage, err := task.cgroup.Usage()
		if err != nil || usage.Processes == 0 {
			continue
		}
		load := task.TaskLoad
		load.CPUPercent = 100 * float64(max(usage.UserCPU+usage.SystemCPU-task.cpu, 0)) / float64(time.Since(task.at))
		load.MemoryBytes, load.Processes = usage.MemoryBytes, usage.Processes
		if io := usage.IO; io != nil {
			load.ReadBytes, load.WrittenBytes = &io.ReadBytes, &io.WrittenBytes
		}
		if pressure := usage.Pressure; pressure != nil {
			load.CPUPressure, load.MemoryPressure, load.IOPressure = &pressure.CPU, &pressure.Memory, &pressure.IO
		}
		loads = append(loads, load)
	}
	return loads, nil
}

func (n *Node) measurable() []measuredTask {
	var tasks []measuredTask
	for _, a := range n.allocs {
		for _, task := range a.Group.Tasks {
			if task.Phase == lifecycle.Running {
				tasks = append(tasks, measuredTask{cgroup: task.Run.Cgroup, TaskLoad: wire.TaskLoad{
					Namespace: a.Alloc.Job.Namespace, Job: a.Alloc.Job.ID, Task: task.Name, AllocID: a.Alloc.ID, AllocName: a.Alloc.Name(),
					MemoryLimitBytes: uint64(a.policy.Task(task.Name).MemoryLimitMB) << 20,
				}})
			}
		}
	}
	return tasks
}
