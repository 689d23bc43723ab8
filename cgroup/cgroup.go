// Package cgroup reads, watches and kills cgroups of the unified hierarchy.
// It never changes a limit: systemd is the single writer of those.
package cgroup

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"holdfast/internal/cgroupfs"
)

// ErrLegacy means that the machine does not run on cgroup v2 alone.
var ErrLegacy = errors.New("this machine uses cgroup v1, and holdfast needs cgroup v2; " +
	"add systemd.unified_cgroup_hierarchy=1 to the kernel command line and reboot")

// CheckUnified returns ErrLegacy unless systemd keeps its units in cgroup v2.
func CheckUnified() error {
	var stat unix.Statfs_t
	if err := unix.Statfs(cgroupfs.Mount, &stat); err != nil {
		return fmt.Errorf("cannot examine %s: %w", cgroupfs.Mount, err)
	}
	if stat.Type != unix.CGROUP2_SUPER_MAGIC {
		return ErrLegacy
	}
	return nil
}

// Group names one cgroup within one boot. Once it is removed it reads as empty,
// even if another takes its path.
type Group struct {
	// Path is as in systemd's ControlGroup property.
	Path string
	// ID is the cgroup's inode number.
	ID uint64
}

// At returns the cgroup that has the path now. The error matches fs.ErrNotExist if there is none.
func At(path string) (Group, error) {
	ref, err := cgroupfs.At(path)
	return Group(ref), err
}

// Populated reports whether a live process is in the cgroup or below it.
func (g Group) Populated() (bool, error) { return cgroupfs.Ref(g).Populated() }

// Processes lists the PIDs in the cgroup and below it.
func (g Group) Processes() ([]int, error) { return cgroupfs.Ref(g).Processes() }

// Kill sends SIGKILL to every process in the cgroup and below it, without systemd's help.
func (g Group) Kill() error { return cgroupfs.Ref(g).Kill() }
