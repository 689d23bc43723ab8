package boltstore

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"holdfast/internal/store"
)

const (
	undoBytes = 8 << 20
	// The log is cut back by this much at a time, so that most commits leave its first page alone.
	undoSlack = 64 << 10
	// The file's pages are released whenever this much has been logged.
	releaseBytes = 1 << 20

	undoFormat   = 1
	undoKeyBytes = 8 + 1
)

// A release that knows nothing of the log leaves it behind the table, and it is then dropped.
var (
	undoBucket   = []byte("undo")
	undoStateKey = []byte("undo")
)

// undoLog is the durable history. It holds what each change replaced, keyed by the revision and the
// change's number in it. What a change wrote is what the next one replaced, or is still in the table.
type undoLog struct {
	bucket      *bolt.Bucket
	size, added uint64
}

// openUndoLog returns nil unless there is a log that leads up to the table as it is.
func openUndoLog(tx *bolt.Tx, t *table) *undoLog {
	l := &undoLog{bucket: tx.Bucket(undoBucket)}
	var format, revision, digest uint64
	_, err := decodeRecord(undoStateKey, t.meta.Get(undoStateKey), &format, &revision, &digest, &l.size)
	if err != nil || l.bucket == nil || format != undoFormat || revision != t.revision || digest != t.digest {
		return nil
	}
	return l
}

// continueUndoLog starts a new log if there is none to go on with.
func continueUndoLog(tx *bolt.Tx, t *table) (l *undoLog, err error) {
	if l = openUndoLog(tx, t); l == nil {
		if tx.Bucket(undoBucket) != nil {
			if err := tx.DeleteBucket(undoBucket); err != nil {
				return nil, err
			}
		}
		l = &undoLog{}
		if l.bucket, err = tx.CreateBucket(undoBucket); err != nil {
			return nil, err
		}
	}
	l.bucket.FillPercent = 1 // it only grows at its end
	return l, nil
}

func undoKey(revision uint64, number int) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, undoKeyBytes), revision), byte(number))
}

// add logs what a commit replaced. A key that was absent has no ModRevision.
func (l *undoLog) add(revision uint64, replaced []store.Entry) error {
	for i, old := range replaced {
		key := undoKey(revision, i)
		record := encodeRecord(key, slices.Concat([]byte(old.Key), old.Value),
			uint64(len(replaced)), old.CreateRevision, old.ModRevision, uint64(len(old.Key)))
		if err := l.bucket.Put(key, record); err != nil {
			return err
		}
		l.size, l.added = l.size+undoCost(record), l.added+undoCost(record)
	}
	return nil
}

func undoCost(record []byte) uint64 { return uint64(elementBytes + undoKeyBytes + len(record)) }

// save drops the oldest changes if there are too many. A commit that is left in part is never read.
func (l *undoLog) save(t *table) error {
	if l.size > undoBytes {
		var oldest [][]byte
		c := l.bucket.Cursor()
		for key, record := c.First(); key != nil && l.size > undoBytes-undoSlack; key, record = c.Next() {
			oldest = append(oldest, bytes.Clone(key))
			l.size -= min(l.size, undoCost(record))
		}
		for _, key := range oldest {
			if err := l.bucket.Delete(key); err != nil {
				return err
			}
		}
	}
	return t.meta.Put(undoStateKey, encodeRecord(undoStateKey, nil, undoFormat, t.revision, t.digest, l.size))
}

// replaced returns what a commit replaced, or nil unless all of that is there and sound.
func (l *undoLog) replaced(revision uint64) []store.Entry {
	var entries []store.Entry
	for count := uint64(1); uint64(len(entries)) < count; {
		var old store.Entry
		var keyBytes uint64
		key := undoKey(revision, len(entries))
		payload, err := decodeRecord(key, l.bucket.Get(key), &count, &old.CreateRevision, &old.ModRevision, &keyBytes)
		if err != nil || keyBytes > uint64(len(payload)) {
			return nil
		}
		old.Key, old.Value = string(payload[:keyBytes]), cloneValue(payload[keyBytes:])
		entries = append(entries, old)
	}
	return entries
}

// readPast undoes one commit after another, as far back as the log allows.
func readPast(tx *bolt.Tx, t *table, after uint64) (store.Past, error) {
	past, l := store.Past{Since: t.revision}, openUndoLog(tx, t)
	before := map[string]store.Change{}
	for ; l != nil && past.Since > after; past.Since-- {
		replaced := l.replaced(past.Since)
		if replaced == nil {
			break
		}
		commit := store.Commit{Revision: past.Since}
		for _, old := range replaced {
			written, known := before[old.Key]
			if !known {
				current, _, err := t.get(old.Key)
				if err != nil {
					return store.Past{}, err
				}
				current.Key, current.Value = old.Key, cloneValue(current.Value)
				written = store.Change{Entry: current, Deleted: current.ModRevision == 0}
			}
			written.ModRevision = commit.Revision
			commit.Changes = append(commit.Changes, written)
			before[old.Key] = store.Change{Entry: old, Deleted: old.ModRevision == 0}
		}
		past.Commits = append(past.Commits, commit)
	}
	slices.Reverse(past.Commits)
	past.Before = slices.SortedFunc(maps.Values(before), func(a, b store.Change) int { return strings.Compare(a.Key, b.Key) })
	return past, nil
}

// releasePages takes the file out of the process's resident memory, where the log would otherwise
// pile up. The mapping is of the file itself, so the next read finds the same bytes.
func releasePages(tx *bolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED) // it only saves memory
}
