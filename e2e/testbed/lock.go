package testbed

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock locks a folder until the returned file is closed or the process
// dies. It returns nil if someone else holds the lock.
func tryLock(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, file.Close()
	}
	return nil, errors.Join(os.NewSyscallError("flock", err), file.Close())
}

// withLock makes a private folder if it is missing, and calls do under its lock.
func withLock(ctx context.Context, path string, do func() error) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	var lock *os.File
	err := poll(ctx, func() (ok bool, err error) {
		lock, err = tryLock(path)
		return lock != nil, err
	})
	if err != nil {
		return err
	}
	return errors.Join(do(), lock.Close())
}
