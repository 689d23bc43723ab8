package boltstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"holdfast/internal/store"
)

const fileMode = 0o600

var errInUse = errors.New("another process is using it")

// Opened says what Open found.
type Opened struct {
	// Created is true if there was no usable file, so the store starts empty.
	Created bool
	// SetAside is where a damaged file was moved.
	SetAside string
	// Damage is what was wrong with that file.
	Damage error
	// HistoryDamage is set if only the history was damaged. The store was kept without it.
	HistoryDamage error
}

// Open locks the file at path and verifies all of it, without writing.
//
// A missing file is created. A damaged one is moved to path.damaged-TIME and
// replaced by an empty store, unless just its history is damaged. One from a newer version is refused with
// [ErrNewer]. Whenever Open fails, the file stays where and as it was.
func Open(path string) (*Store, Opened, error) { return OpenHolding(path, "") }

// OpenHolding is Open for a store that notes the batches that it holds in a file, where the next
// process finds them. That file belongs on a tmpfs, and is ignored unless it continues the store.
func OpenHolding(path, note string) (*Store, Opened, error) {
	s, opened, err := open(path)
	if err == nil {
		if err = s.inherit(note); err != nil {
			_ = s.db.Close() // nothing was written
		}
	}
	if err != nil {
		return nil, Opened{}, fmt.Errorf("cannot open the store %s: %w", path, err)
	}
	if s.held.Cause != nil {
		s.write(nil)
	}
	go s.writeUntilClosed()
	return s, opened, nil
}

func open(path string) (*Store, Opened, error) {
	file, err := openLocked(path, os.O_RDWR)
	if errors.Is(err, unix.EROFS) {
		s, err := openReadOnly(path)
		return s, Opened{}, err
	}
	if errors.Is(err, fs.ErrNotExist) {
		s, err := create(path, createTable, func() error { return requireAbsent(path) })
		return s, Opened{Created: true}, err
	}
	if err != nil {
		return nil, Opened{}, err
	}
	defer file.Close() //nolint:errcheck // Nothing is written through it.

	db, revision, damage := load(file, false, duplicate)
	if damage == nil {
		return newStore(db, path, revision), Opened{}, nil
	}
	if !errors.Is(damage, errDamaged) {
		return nil, Opened{}, damage
	}
	if s, err := salvage(path, file); !errors.Is(err, errDamaged) {
		return s, Opened{HistoryDamage: damage}, err
	}
	opened := Opened{Created: true, Damage: damage}
	s, err := create(path, createTable, func() (err error) {
		opened.SetAside, err = linkAside(path, time.Now())
		return err
	})
	if err != nil {
		return nil, Opened{}, fmt.Errorf("%w, and cannot be replaced: %w", damage, err)
	}
	return s, opened, nil
}

// salvage replaces a file that is sound but for its undo log by a copy without one.
func salvage(path string, file *os.File) (*Store, error) {
	old, _, err := load(file, true, duplicate)
	if err != nil {
		return nil, err
	}
	defer old.Close() //nolint:errcheck // Nothing is written through it.
	var entries []store.Entry
	var revision uint64
	err = old.View(func(tx *bolt.Tx) error {
		return withTable(tx, func(_ *bolt.Tx, t *table) (err error) {
			entries, err = t.readPrefix(nil)
			revision = t.revision
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return create(path, func(tx *bolt.Tx) error { return fillTable(tx, entries, revision) }, func() error { return nil })
}

// load returns the database in file and its revision, if all of it is sound.
func load(file *os.File, skipUndo bool, share sharer) (db *bolt.DB, revision uint64, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	if err := checkPages(file, info.Size(), skipUndo); err != nil {
		return nil, 0, err
	}
	if db, err = openBolt(file, share); err != nil {
		return nil, 0, err
	}
	err = db.View(func(tx *bolt.Tx) (err error) {
		defer catchFaults(&err)()
		t, err := openTable(tx)
		if err != nil {
			return err
		}
		revision = t.revision
		return t.verify()
	})
	if err != nil {
		// bbolt unlocks on Close, and a damaged file must stay locked until it is replaced.
		if err := errors.Join(db.Close(), lock(file)); err != nil {
			return nil, 0, err
		}
		return nil, 0, err
	}
	return db, revision, nil
}

// create builds a store beside path, calls beforeRename, and moves the
// store into place, so that a crash never leaves half a store at path.
func create(path string, fill func(*bolt.Tx) error, beforeRename func() error) (_ *Store, err error) {
	draft := path + ".new"
	file, err := openLocked(draft, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // bbolt syncs through its own descriptor.

	var db *bolt.DB
	defer func() {
		if err != nil {
			_ = os.Remove(draft)
			if db != nil {
				_ = db.Close()
			}
		}
	}()
	if err := file.Truncate(0); err != nil {
		return nil, err
	}
	if db, err = openBolt(file, duplicate); err != nil {
		return nil, err
	}
	var revision uint64
	err = db.Update(func(tx *bolt.Tx) error {
		if err := fill(tx); err != nil {
			return err
		}
		return withTable(tx, func(_ *bolt.Tx, t *table) error {
			revision = t.revision
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	if err := beforeRename(); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, path); err != nil {
		return nil, err
	}
	if err := syncDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return newStore(db, path, revision), nil
}

// sharer gives bbolt a duplicate of a descriptor, which shares its lock.
type sharer func(*os.File) (*os.File, error)

func openBolt(file *os.File, share sharer) (db *bolt.DB, err error) {
	defer catchFaults(&err)()
	db, err = bolt.Open(file.Name(), fileMode, &bolt.Options{
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return share(file) },
		NoStatistics: true,
		// Otherwise Open writes a free list into a file that has none, which
		// could be a newer version's.
		NoFreelistSync: true,
	})
	if err != nil {
		return nil, err
	}
	db.NoFreelistSync = false
	return db, nil
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func openLocked(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, fileMode)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// lock also checks that the lock's last holder did not replace the file.
func lock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errInUse
	}
	if err != nil {
		return os.NewSyscallError("flock", err)
	}
	locked, err := file.Stat()
	if err != nil {
		return err
	}
	if !locked.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	named, err := os.Stat(file.Name())
	if err != nil {
		return err
	}
	if !os.SameFile(locked, named) {
		return errInUse
	}
	return nil
}

// requireAbsent keeps a new store from replacing one that another process
// has just made, or a link to a disk that is not mounted.
func requireAbsent(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("it is a link to a file that does not exist")
	default:
		return errInUse
	}
}

// linkAside gives the file a second name that no earlier damaged file has.
func linkAside(path string, now time.Time) (string, error) {
	base := path + ".damaged-" + now.UTC().Format("20060102T150405Z")
	aside := base
	for n := 2; ; n++ {
		if err := os.Link(path, aside); !errors.Is(err, fs.ErrExist) {
			return aside, err
		}
		aside = fmt.Sprintf("%s-%d", base, n)
	}
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
