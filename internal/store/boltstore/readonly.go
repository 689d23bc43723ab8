package boltstore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openReadOnly opens a store on a read-only disk. bbolt is not told, so that it can still draft transactions.
func openReadOnly(path string) (*Store, error) {
	file, err := openLocked(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // Nothing is written through it.
	var shared *os.File
	db, revision, err := load(file, false, func(file *os.File) (_ *os.File, err error) {
		shared, err = duplicate(file)
		return shared, err
	})
	if err != nil {
		return nil, err
	}
	s := newStore(db, path, revision)
	s.readOnly = shared
	return s, nil
}

// regainWriting fails on a read-only disk. On any other it gives bbolt a descriptor that can write, if it has none.
func (s *Store) regainWriting() error {
	// ext4 that is made read-only by force goes on taking writes to open files, and answers a sync without making one.
	var disk unix.Statfs_t
	if unix.Statfs(s.path, &disk) == nil && disk.Flags&unix.ST_RDONLY != 0 {
		return unix.EROFS
	} else if s.readOnly == nil {
		return nil
	}
	file, err := os.OpenFile(s.path, os.O_RDWR, fileMode)
	if err != nil {
		return errors.Unwrap(err) // the caller names the file
	}
	defer file.Close() //nolint:errcheck // bbolt syncs through its own descriptor.
	was, wasErr := s.readOnly.Stat()
	is, isErr := file.Stat()
	if err := errors.Join(wasErr, isErr); err != nil {
		return err
	} else if !os.SameFile(was, is) {
		return errors.New("it was replaced by another file; restart the agent")
	}
	// The lock belongs to the old open file, which the memory map keeps alive.
	old := int(s.readOnly.Fd())
	if err := unix.Flock(old, unix.LOCK_UN); err != nil {
		return os.NewSyscallError("flock", err)
	}
	if err := lock(file); err != nil {
		return err
	}
	if err := unix.Dup3(int(file.Fd()), old, unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("dup3", err)
	}
	s.readOnly = nil
	return nil
}
