package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// activity is what some processes have done since they started.
type activity struct {
	threads int
	// switches counts the voluntary ones, each a sleep and so a wake-up. The others come from other load.
	switches int
	cpu      time.Duration
}

func activityOf(pids ...int) (activity, error) {
	var total activity
	for _, pid := range pids {
		// As clock_getcpuclockid(3) makes it. /proc has this only in ticks of 10 ms.
		var cpu unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); errors.Is(err, unix.EINVAL) {
			continue // one of Nomad's helpers has just ended
		} else if err != nil {
			return activity{}, fmt.Errorf("cannot read the CPU time of process %d: %w", pid, err)
		}
		total.cpu += time.Duration(cpu.Nano())
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // the pattern is valid
		for _, status := range threads {
			switches, err := readField(status, "voluntary_ctxt_switches:")
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
				continue // the thread has just ended
			} else if err != nil {
				return activity{}, err
			}
			total.threads++
			total.switches += switches
		}
	}
	return total, nil
}

// pssOf returns the processes' proportional set size in MiB.
func pssOf(pids ...int) (float64, error) {
	total := 0
	for _, pid := range pids {
		kiB, err := readField(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Pss:")
		if err != nil {
			return 0, err
		}
		total += kiB
	}
	return float64(total) / 1024, nil
}

func readField(path, key string) (int, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), "\n"+key)
	var value int
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("cannot read %s in %s: %w", key, path, err)
	}
	return value, nil
}
