// Package cgroupfs is the part of cgroup handling that the keeper shares with the agent.
// It stays apart from package cgroup so that the keeper links no cgroup library.
package cgroupfs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"holdfast/internal/proc"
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
	data, err := proc.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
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

// folder is an open cgroup.
type folder struct {
	fd   int
	stat unix.Stat_t
}

func openFolder(parent int, name string) (folder, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	dir := folder{fd: fd}
	if err == nil {
		if err = unix.Fstat(fd, &dir.stat); err != nil {
			dir.close()
		}
	}
	if err != nil {
		return dir, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return dir, nil
}

func (f folder) close() { _ = unix.Close(f.fd) } // opened for reading

// children names the cgroups in it. Each adds a link, which spares most the listing of their many files.
func (f folder) children() ([]string, error) {
	if f.stat.Nlink == 2 {
		return nil, nil
	}
	entries, err := os.ReadDir("/proc/self/fd/" + strconv.Itoa(f.fd))
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (r Ref) open() (folder, error) {
	dir, err := openFolder(unix.AT_FDCWD, Mount+r.Path)
	if err == nil && dir.stat.Ino != r.ID {
		dir.close()
		err = fmt.Errorf("%s is a later cgroup of the same name: %w", r.Path, fs.ErrNotExist)
	}
	return dir, err
}

// Counter reads one key of a flat-keyed file such as memory.events.
func (r Ref) Counter(file, key string) (uint64, error) {
	dir, err := r.open()
	if err != nil {
		return 0, err
	}
	defer dir.close()
	data, err := proc.ReadFileAt(dir.fd, file)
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
	defer dir.close()
	return members(dir, file)
}

func members(dir folder, file string) ([]int, error) {
	data, err := proc.ReadFileAt(dir.fd, file)
	if errors.Is(err, syscall.EOPNOTSUPP) { // a threaded cgroup, whose processes are listed above it
		err = nil
	}
	var pids []int
	for field := range bytes.FieldsSeq(data) {
		// A process of another PID namespace reads as 0, which kill(2) takes for our own group.
		if pid, err := strconv.Atoi(string(field)); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	names, listErr := dir.children()
	err = cmp.Or(err, listErr)
	for _, name := range names {
		child, childErr := openFolder(dir.fd, name)
		if childErr == nil {
			var below []int
			below, childErr = members(child, file)
			pids = append(pids, below...)
			child.close()
		}
		if !IsGone(childErr) {
			err = cmp.Or(err, childErr)
		}
	}
	if IsGone(err) {
		return pids, nil
	}
	return pids, err
}

// Kill sends SIGKILL to every process in the cgroup and below it. It does not wait or reap.
func (r Ref) Kill() error {
	dir, err := r.open()
	if err == nil {
		defer dir.close()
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
func killFrozen(dir folder) error {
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

func write(dir folder, name, value string) error {
	file, err := unix.Openat(dir.fd, name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(file)
		_, err = unix.Write(file, []byte(value))
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: name, Err: err}
	}
	return nil
}
