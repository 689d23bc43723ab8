// Package hoststats measures how much of the machine is in use.
package hoststats

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The agent samples nothing when idle, so CPU use is measured over this time when someone asks.
const window = 200 * time.Millisecond

// Measure returns the use of the CPUs, which have totalMHz together, of the memory, and of the disk that holds dir.
func Measure(ctx context.Context, dir string, totalMHz int) (*api.HostStats, error) {
	before, err := os.ReadFile("/proc/stat")
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(window):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	after, err := os.ReadFile("/proc/stat")
	if err != nil {
		return nil, err
	}
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return nil, err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, fmt.Errorf("cannot read the uptime: %w", err)
	}
	disk, err := Disk(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot measure the disk of %s: %w", dir, err)
	}
	stats := &api.HostStats{
		Memory: memory(string(meminfo)), CPU: cpus(string(before), string(after)),
		DiskStats: []*api.HostDiskStats{disk}, AllocDirStats: disk, Uptime: uint64(system.Uptime),
	}
	for _, cpu := range stats.CPU {
		stats.CPUTicksConsumed += (cpu.User + cpu.System) / 100 * float64(totalMHz) / float64(len(stats.CPU))
	}
	return stats, nil
}

// table reads lines that hold a name and then numbers.
func table(text string) (names []string, rows map[string][]uint64) {
	rows = map[string][]uint64{}
	for line := range strings.Lines(text) {
		name, rest, _ := strings.Cut(line, " ")
		for field := range strings.FieldsSeq(rest) {
			if number, err := strconv.ParseUint(field, 10, 64); err == nil {
				rows[name] = append(rows[name], number)
			}
		}
		names = append(names, name)
	}
	return names, rows
}

func memory(meminfo string) *api.HostMemoryStats {
	_, rows := table(meminfo)
	bytes := func(name string) uint64 { return append(rows[name+":"], 0)[0] << 10 }
	total, available := bytes("MemTotal"), bytes("MemAvailable")
	return &api.HostMemoryStats{Total: total, Available: available, Used: total - min(available, total), Free: bytes("MemFree")}
}

// cpus gives the percentages between two readings of /proc/stat.
func cpus(before, after string) []*api.HostCPUStats {
	const user, nice, system, idle, iowait, irq, softirq, columns = 0, 1, 2, 3, 4, 5, 6, 8
	_, earlier := table(before)
	names, later := table(after)
	var all []*api.HostCPUStats
	for _, name := range names {
		if name == "cpu" || !strings.HasPrefix(name, "cpu") || len(earlier[name]) < columns || len(later[name]) < columns {
			continue
		}
		var spent [columns]float64
		var total float64
		for i := range spent {
			spent[i] = max(float64(later[name][i])-float64(earlier[name][i]), 0) // iowait can go back
			total += spent[i]
		}
		percent := 100 / max(total, 1)
		all = append(all, &api.HostCPUStats{
			CPU: name, User: (spent[user] + spent[nice]) * percent,
			System: (spent[system] + spent[irq] + spent[softirq]) * percent, Idle: (spent[idle] + spent[iowait]) * percent,
		})
	}
	return all
}

// Disk returns the use of the disk that holds dir.
func Disk(dir string) (*api.HostDiskStats, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.ParentsFilter(dir))
	if err != nil {
		return nil, err
	}
	block := uint64(stat.Frsize)
	disk := &api.HostDiskStats{Size: stat.Blocks * block, Used: (stat.Blocks - stat.Bfree) * block, Available: stat.Bavail * block}
	disk.UsedPercent = 100 * float64(disk.Used) / float64(max(disk.Used+disk.Available, 1))
	disk.InodesUsedPercent = 100 * float64(stat.Files-stat.Ffree) / float64(max(stat.Files, 1))
	for _, mount := range mounts {
		if len(mount.Mountpoint) >= len(disk.Mountpoint) {
			disk.Device, disk.Mountpoint = mount.Source, mount.Mountpoint
		}
	}
	return disk, nil
}
