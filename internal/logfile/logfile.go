// Package logfile writes and reads a task's rotated logs, laid out as Nomad's: logs/<task>.stdout.0.
// Tasks can write to that folder, so no link in it is followed and only regular files are opened.
package logfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Series is the numbered files of one output stream.
type Series struct {
	// Dir is the logs folder. Its parent must be one that no task can replace.
	Dir string
	// Stem is a file's name less its number, such as "web.stdout".
	Stem string
}

// Name returns the name of the file with that number.
func (s Series) Name(number int) string { return s.Stem + "." + strconv.Itoa(number) }

// Number is the reverse of Name.
func (s Series) Number(name string) (int, bool) {
	digits, ok := strings.CutPrefix(name, s.Stem+".")
	number, err := strconv.Atoi(digits)
	return number, ok && err == nil && number >= 0 && strconv.Itoa(number) == digits
}

func (s Series) openDir() (*os.File, error) {
	return os.OpenFile(s.Dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// Numbers lists the files that exist, oldest first.
func (s Series) Numbers() ([]int, error) {
	dir, err := s.openDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	var numbers []int
	for _, entry := range entries {
		if number, ok := s.Number(entry.Name()); ok && entry.Type().IsRegular() {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Open opens an existing file of the series.
func (s Series) Open(number, flag int) (*os.File, error) {
	// O_PATH, because merely opening a device that a task planted could have an effect.
	handle, err := s.openAt(number, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot open %s: not a regular file", handle.Name())
	}
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), flag, 0)
}

// create makes a new file of the series, in place of whatever had its name.
func (s Series) create(number int) (*os.File, error) {
	if err := s.remove(number); err != nil {
		return nil, err
	}
	return s.openAt(number, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
}

func (s Series) openAt(number, flag int) (*os.File, error) {
	dir, err := s.openDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	path := filepath.Join(s.Dir, s.Name(number))
	fd, err := unix.Openat(int(dir.Fd()), s.Name(number), flag|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (s Series) remove(number int) error {
	dir, err := s.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Unlinkat(int(dir.Fd()), s.Name(number), 0); err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: filepath.Join(s.Dir, s.Name(number)), Err: err}
	}
	return nil
}
