package testbed

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var errNoCgroup2 = errors.New("this host has no cgroup v2 tree, which container nodes need")

// cgroup is the path of a container's cgroup. Its name holds the node's random
// ID, so it can only be one that the harness made.
type cgroup string

func cgroupOf(h *home) (cgroup, error) {
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			return cgroup(filepath.Join(root, "holdfast-testbed-"+h.machineID)), nil
		}
	}
	return "", errNoCgroup2
}

func (c cgroup) path(name string) string { return filepath.Join(string(c), name) }

// open makes a child cgroup if it is missing, for starting a process in.
func (c cgroup) open(name string) (*os.File, error) {
	if err := os.Mkdir(c.path(name), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Open(c.path(name))
}

// remove waits for the processes, which are dying with their PID namespace.
func (c cgroup) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), controlTimeout)
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		err := removeCgroupTree(string(c))
		if errors.Is(err, unix.EBUSY) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("cannot remove cgroup %s: %w", c, err)
	}
	return nil
}

func removeCgroupTree(path string) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = removeCgroupTree(filepath.Join(path, entry.Name()))
		}
	}
	if err == nil {
		err = unix.Rmdir(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
