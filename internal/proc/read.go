package proc

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// ReadFile reads one of the kernel's files. os.ReadFile would cost three times as much,
// since it first offers the file to the poller.
func ReadFile(path string) ([]byte, error) { return ReadFileAt(unix.AT_FDCWD, path) }

// ReadFileAt is ReadFile within an open folder.
func ReadFileAt(dir int, path string) ([]byte, error) {
	file, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(file)
	var data []byte
	for {
		data = slices.Grow(data, 512)
		switch n, err := unix.Read(file, data[len(data):cap(data)]); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return data, nil
		default:
			data = data[:len(data)+n]
		}
	}
}
