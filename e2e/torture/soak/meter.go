package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// gauge is something that must level off. It may rise by slack between the last two quarters of a soak.
type gauge struct {
	name  string
	slack int
	read  func() int
}

type meter struct {
	pids   map[string]int
	gauges []gauge
	// err is the first failure to read a gauge.
	err error
}

var processes = []string{"agent", "keeper", "init", "journald"}

func newMeter(ctx context.Context) (*meter, error) {
	m := &meter{pids: map[string]int{"init": 1}}
	for name, unit := range map[string]string{"agent": "holdfast", "keeper": "holdfast-keeper", "journald": "systemd-journald"} {
		m.pids[name] = m.number(m.output(ctx, "systemctl", "show", "--value", "--property=MainPID", unit))
	}
	// These are read by PID, so a process that is replaced fails the soak.
	for name, slackKiB := range map[string]int{"agent": 4096, "keeper": 1024, "init": 1024} {
		dir := fmt.Sprint("/proc/", m.pids[name])
		m.gauges = append(m.gauges,
			gauge{name + "-KiB", slackKiB, func() int { return m.field(dir+"/status", "RssAnon:") }},
			gauge{name + "-fds", 4, func() int { return m.entries(dir + "/fd") }},
			gauge{name + "-threads", 4, func() int { return m.field(dir+"/status", "Threads:") }})
	}
	m.gauges = append(m.gauges,
		gauge{"units", 4, func() int {
			return strings.Count(m.output(ctx, "systemctl", "list-units", "--all", "--no-legend"), "\n")
		}},
		gauge{"mounts", 0, func() int { return strings.Count(m.text("/proc/1/mountinfo"), "\n") }},
		gauge{"cgroups", 4, func() int { return m.field("/sys/fs/cgroup/cgroup.stat", "nr_descendants") }},
		gauge{"store-KiB", 1024, func() int { return diskKiB("/var/lib/holdfast/state.db") }},
		// How many ended allocations there are depends on how many end within the ten seconds that each is kept.
		gauge{"records", 500, func() int { return m.entries("/var/lib/holdfast/records") }},
		gauge{"folders", 500, func() int { return m.entries("/var/lib/holdfast/alloc") }},
		gauge{"data-KiB", 32 << 10, func() int { return diskKiB("/var/lib/holdfast") }},
		gauge{"run-files", 20, func() int { return files("/run/holdfast", "/run/holdfast-keeper", "/run/systemd") }})
	slices.SortFunc(m.gauges, func(a, b gauge) int { return strings.Compare(a.name, b.name) })
	return m, m.err
}

func (m *meter) sample(runs int) (sample, error) {
	s := sample{runs: runs, gauges: m.gauges}
	for _, g := range m.gauges {
		s.values = append(s.values, g.read())
	}
	return s, m.err
}

// cpu says where the processor's time has gone.
func (m *meter) cpu(runs int) string {
	const tick = 10 * time.Millisecond
	text := "CPU per run: all " + (time.Duration(m.field("/sys/fs/cgroup/cpu.stat", "usage_usec")/runs) * time.Microsecond).String()
	for _, name := range processes {
		_, stat, _ := strings.Cut(m.text(fmt.Sprintf("/proc/%d/stat", m.pids[name])), ") ")
		if f := strings.Fields(stat); len(f) > 14 {
			per := func(i int) time.Duration {
				return (time.Duration(m.number(f[i])+m.number(f[i+1])) * tick / time.Duration(runs)).Round(10 * time.Microsecond)
			}
			text += fmt.Sprintf(", %s %s (its children %s)", name, per(11), per(13))
		}
	}
	return text
}

func (m *meter) note(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *meter) output(ctx context.Context, argv ...string) string {
	output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).Output()
	m.note(err)
	return string(output)
}

func (m *meter) text(path string) string {
	text, err := os.ReadFile(path)
	m.note(err)
	return string(text)
}

func (m *meter) number(text string) int {
	var number int
	_, err := fmt.Sscan(text, &number)
	m.note(err)
	return number
}

func (m *meter) field(path, name string) int {
	_, rest, _ := strings.Cut(m.text(path), name)
	return m.number(rest)
}

func (m *meter) entries(dir string) int {
	entries, err := os.ReadDir(dir)
	m.note(err)
	return len(entries)
}

// walk passes over what is removed meanwhile.
func walk(root string, visit func(fs.DirEntry)) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			visit(entry)
		}
		return nil
	})
}

func diskKiB(root string) (total int) {
	walk(root, func(entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil {
			total += int(info.Sys().(*syscall.Stat_t).Blocks / 2)
		}
	})
	return total
}

func files(roots ...string) (count int) {
	for _, root := range roots {
		walk(root, func(fs.DirEntry) { count++ })
	}
	return count
}
