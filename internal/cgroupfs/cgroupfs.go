// Package cgroupfs is the part of cgroup handling that the keeper shares with the agent.
// It stays apart from package cgroup so that the keeper links no cgroup library.
package cgroupfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Mount is where systemd mounts the unified hierarchy.
const Mount = "/sys/fs/cgroup"

// Ref names one cgroup within one boot. A later cgroup with the same path is another one.
type Ref struct {
	// Path is relative to Mount, as in systemd's ControlGroup property.
	Path string
	// ID is the cgroup's inode number.
	ID uint64
}

// At returns the cgroup that has the path now.
func At(cgroupPath string) (Ref, error) {
	info, err := os.Stat(Mount + cgroupPath)
	if err != nil {
		return Ref{}, err
	}
	return Ref{Path: cgroupPath, ID: info.Sys().(*syscall.Stat_t).Ino}, nil
}

// Of returns the cgroup of a process.
func Of(pid int) (Ref, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return Ref{}, err
	}
	for line := range strings.Lines(string(data)) {
		if cgroupPath, ok := strings.CutPrefix(line, "0::"); ok {
			return At(strings.TrimSuffix(cgroupPath, "\n"))
		}
	}
	return Ref{}, fmt.Errorf("process %d is in no cgroup v2", pid)
}

// IsGone reports whether err says that the cgroup has been removed.
func IsGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV)
}

func (r Ref) open() (*os.Root, error) {
	dir, err := os.OpenRoot(Mount + r.Path)
	if err != nil {
		return nil, err
	}
	info, err := dir.Stat(".")
	if err == nil && info.Sys().(*syscall.Stat_t).Ino != r.ID {
		err = fmt.Errorf("%s is a later cgroup of the same name: %w", r.Path, fs.ErrNotExist)
	}
	if err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// Counter reads one key of a flat-keyed file such as memory.events.
func (r Ref) Counter(file, key string) (uint64, error) {
	dir, err := r.open()
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	data, err := dir.ReadFile(file)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			return strconv.ParseUint(strings.TrimSpace(value), 10, 64)
		}
	}
	return 0, fmt.Errorf("%s/%s has no %q", r.Path, file, key)
}

// Populated reports whether a live process is in the cgroup or below it.
func (r Ref) Populated() (bool, error) {
	populated, err := r.Counter("cgroup.events", "populated")
	if IsGone(err) {
		return false, nil
	}
	return populated != 0, err
}

// Processes lists the PIDs in the cgroup and below it.
func (r Ref) Processes() ([]int, error) { return r.list(procsFile) }

// Census is Processes for statistics. It leaves cgroup.procs unread, since the keeper takes a reading of
// that for a sign that systemd may be signalling the scope. It misses a process whose first thread has ended.
func (r Ref) Census() ([]int, error) {
	threads, err := r.list("cgroup.threads")
	// Signal 0 is none. The kernel only checks that the thread is the first of a process.
	return slices.DeleteFunc(threads, func(id int) bool { return errors.Is(syscall.Tgkill(id, id, 0), syscall.ESRCH) }), err
}

const procsFile = "cgroup.procs"

func (r Ref) list(file string) ([]int, error) {
	dir, err := r.open()
	if IsGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	return members(dir, file)
}

func members(dir *os.Root, file string) ([]int, error) {
	var pids []int
	err := fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.IsDir() {
			if data, err = dir.ReadFile(path.Join(name, file)); err == nil && isLeaf(entry) {
				err = fs.SkipDir
			}
		}
		for field := range bytes.FieldsSeq(data) {
			// A process of another PID namespace reads as 0, which kill(2) takes for our own group.
			if pid, err := strconv.Atoi(string(field)); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
		if IsGone(err) || errors.Is(err, syscall.EOPNOTSUPP) {
			return nil
		}
		return err
	})
	return pids, err
}

// isLeaf spares the listing of a cgroup's many files: each cgroup below it would add a link.
func isLeaf(cgroup fs.DirEntry) bool {
	info, err := cgroup.Info()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 2
}

// Kill sends SIGKILL to every process in the cgroup and below it. It does not wait or reap.
func (r Ref) Kill() error {
	dir, err := r.open()
	if err == nil {
		defer dir.Close()
		if err = write(dir, "cgroup.kill", "1"); errors.Is(err, fs.ErrNotExist) {
			err = killFrozen(dir)
		}
	}
	if IsGone(err) {
		return nil
	}
	return err
}

// killFrozen serves kernels before 5.14. A frozen process can neither fork nor free its PID.
func killFrozen(dir *os.Root) error {
	if err := write(dir, "cgroup.freeze", "1"); err != nil {
		return err
	}
	killed := map[int]bool{}
	// A fork that was under way at the freeze shows up in a later round.
	for found := true; found; {
		pids, err := members(dir, procsFile)
		if err != nil {
			return errors.Join(err, write(dir, "cgroup.freeze", "0"))
		}
		found = false
		for _, pid := range pids {
			if !killed[pid] {
				killed[pid], found = true, true
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended already
			}
		}
	}
	return write(dir, "cgroup.freeze", "0")
}

func write(dir *os.Root, name, value string) error {
	file, err := dir.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
