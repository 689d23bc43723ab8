package metrics

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
)

const mebibyte = 1 << 20

type cpuReading struct {
	at           time.Time
	user, system time.Duration
}

// allocations returns the readings that the next scrape is to be compared with.
func (s *scrape) allocations(seen Observation, last map[string]cpuReading) map[string]cpuReading {
	counts, readings := map[string]int{"pending": 0, "running": 0, "terminal": 0}, map[string]cpuReading{}
	for _, job := range seen.Jobs {
		for _, alloc := range job.Allocs {
			if alloc.Group.End != nil {
				counts["terminal"]++
				continue
			}
			counts[alloc.ClientStatus]++
			for _, defined := range alloc.Spec.Job.LookupTaskGroup(alloc.Alloc.Group).Tasks {
				task := alloc.Group.Task(defined.Name)
				l := labels{{"namespace", job.Key.Namespace}, {"job", job.Key.ID}, {"task_group", alloc.Alloc.Group}, {"task", task.Name}, {"alloc_id", alloc.ID}}
				s.counter("nomad_client_allocs_restart", "Restarts of a task in its allocation.", float64(task.Restarts), l)
				if task.Phase == lifecycle.Running {
					since, known := last[task.Run.ID]
					if !known {
						since = cpuReading{at: task.StartedAt}
					}
					readings[task.Run.ID] = s.usage(seen.Node, task, defined.Resources, since, l)
				}
			}
		}
	}
	for state, count := range counts {
		s.gauge("nomad_client_allocations_"+state, "The node's allocations that are "+state+".", float64(count), nil)
	}
	return readings
}

func (s *scrape) usage(node *model.Node, task *lifecycle.Task, resources *api.Resources, since cpuReading, l labels) cpuReading {
	usage, err := task.Run.Cgroup.Usage()
	if err != nil { // it has just ended
		return since
	}
	now := cpuReading{at: time.Now(), user: usage.UserCPU, system: usage.SystemCPU}
	percent := func(used time.Duration) float64 {
		return 100 * float64(used) / float64(max(now.at.Sub(since.at), time.Millisecond))
	}
	user, system := percent(now.user-since.user), percent(now.system-since.system)
	const prefix = "nomad_client_allocs_"
	s.gauge(prefix+"cpu_user", "CPU in user mode since the last scrape, in percent of a core.", user, l)
	s.gauge(prefix+"cpu_system", "CPU in the kernel since the last scrape, in percent of a core.", system, l)
	s.gauge(prefix+"cpu_total_percent", "CPU since the last scrape, in percent of a core.", user+system, l)
	s.gauge(prefix+"cpu_total_ticks", "CPU since the last scrape, in MHz.", (user+system)/100*float64(node.CPU)/float64(max(len(node.Cores), 1)), l)
	s.gauge(prefix+"cpu_allocated", "CPU set aside for the task, in MHz.", float64(node.CPUFor(resources)), l)
	s.gauge(prefix+"memory_usage", "Memory charged to the task, in bytes.", float64(usage.MemoryBytes), l)
	s.gauge(prefix+"memory_allocated", "Memory set aside for the task, in bytes.", float64(*resources.MemoryMB)*mebibyte, l)
	s.counter("holdfast_task_cpu_seconds_total", "CPU time of the task's present run.", (now.user + now.system).Seconds(), l)
	return now
}
