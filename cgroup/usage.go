package cgroup

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
)

// Usage is what a cgroup's processes use.
type Usage struct {
	// MemoryBytes is the cgroup's charge. With no memory controller it is the processes' resident memory.
	MemoryBytes uint64
	// UserCPU and SystemCPU are totals since the cgroup was made.
	UserCPU, SystemCPU time.Duration
}

// Controllers lists the controllers that limit and count the cgroup.
func (g Group) Controllers() ([]string, error) {
	manager, err := cgroup2.Load(g.Path)
	if err != nil {
		return nil, err
	}
	return manager.Controllers()
}

// Usage reads the cgroup's counters.
func (g Group) Usage() (Usage, error) {
	manager, err := cgroup2.Load(g.Path)
	if err != nil {
		return Usage{}, err
	}
	// The library answers with zeros for a missing controller or cgroup, so look first.
	controllers, err := manager.Controllers()
	if err != nil {
		return Usage{}, err
	}
	metrics, err := manager.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory)
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{
		MemoryBytes: metrics.GetMemory().GetUsage(),
		UserCPU:     time.Duration(metrics.GetCPU().GetUserUsec()) * time.Microsecond,
		SystemCPU:   time.Duration(metrics.GetCPU().GetSystemUsec()) * time.Microsecond,
	}
	if !slices.Contains(controllers, "memory") {
		usage.MemoryBytes, err = g.residentBytes()
	}
	return usage, err
}

func (g Group) residentBytes() (uint64, error) {
	pids, err := g.Processes()
	var total uint64
	for _, pid := range pids {
		data, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err != nil {
			continue // it has just ended
		}
		var size, resident uint64
		if _, err := fmt.Fscan(strings.NewReader(string(data)), &size, &resident); err == nil {
			total += resident * uint64(os.Getpagesize())
		}
	}
	return total, err
}
