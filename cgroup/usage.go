package cgroup

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"

	"holdfast/internal/cgroupfs"
	"holdfast/internal/proc"
)

// Usage is what a cgroup's processes use.
type Usage struct {
	// MemoryBytes is the cgroup's charge. With no memory controller it is the processes' resident memory.
	MemoryBytes uint64
	// UserCPU and SystemCPU are totals since the cgroup was made.
	UserCPU, SystemCPU time.Duration
	Processes          int
	// IO is nil without the io controller, and Pressure if the kernel does not measure it.
	IO       *IO
	Pressure *Pressure
}

// IO is a cgroup's traffic to block devices since it was made.
type IO struct{ ReadBytes, WrittenBytes uint64 }

// Pressure is the percentage of the last ten seconds in which some process waited for each resource.
type Pressure struct{ CPU, Memory, IO float64 }

// MemoryBytes reads just the figure of that name in Usage, at a small part of the cost.
func (g Group) MemoryBytes() (uint64, error) {
	data, err := proc.ReadFile(cgroupfs.Mount + g.Path + "/memory.current")
	if err == nil {
		return strconv.ParseUint(strings.TrimSpace(string(data)), 10, 64)
	}
	pids, err := cgroupfs.Ref(g).Census()
	return residentBytes(pids), err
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
	metrics, err := manager.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatIO)
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{
		MemoryBytes: metrics.GetMemory().GetUsage(),
		UserCPU:     time.Duration(metrics.GetCPU().GetUserUsec()) * time.Microsecond,
		SystemCPU:   time.Duration(metrics.GetCPU().GetSystemUsec()) * time.Microsecond,
	}
	if cpu := metrics.GetCPU().GetPSI(); cpu != nil {
		usage.Pressure = &Pressure{
			CPU: cpu.GetSome().GetAvg10(), Memory: metrics.GetMemory().GetPSI().GetSome().GetAvg10(), IO: metrics.GetIo().GetPSI().GetSome().GetAvg10(),
		}
	}
	if slices.Contains(controllers, "io") {
		usage.IO = &IO{}
		for _, device := range metrics.GetIo().GetUsage() {
			usage.IO.ReadBytes += device.GetRbytes()
			usage.IO.WrittenBytes += device.GetWbytes()
		}
	}
	pids, err := cgroupfs.Ref(g).Census()
	if usage.Processes = len(pids); !slices.Contains(controllers, "memory") {
		usage.MemoryBytes = residentBytes(pids)
	}
	return usage, err
}

func residentBytes(pids []int) uint64 {
	var total uint64
	for _, pid := range pids {
		data, err := proc.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err != nil {
			continue // it has just ended
		}
		if fields := strings.Fields(string(data)); len(fields) > 1 {
			pages, _ := strconv.ParseUint(fields[1], 10, 64) // the kernel writes a number
			total += pages * uint64(os.Getpagesize())
		}
	}
	return total
}
