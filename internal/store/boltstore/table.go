package boltstore

import (
	"fmt"

	bolt "go.etcd.io/bbolt"

	"holdfast/internal/store"
)

const (
	formatVersion = 1
	emptyRevision = 1
)

// Every future format must keep metaBucket's versionKey as it is, or this
// version would take the file for a damaged one.
var (
	metaBucket    = []byte("meta")
	versionKey    = []byte("version")
	stateKey      = []byte("state")
	entriesBucket = []byte("entries")
)

// table is the store's content within one transaction.
type table struct {
	meta, entries *bolt.Bucket

	revision uint64
	// digest is the sum of all entries' checksums. It shows a lost or stale
	// entry, which that entry's own checksum cannot.
	digest uint64
	// undo is nil if what is applied is not to be logged.
	undo *undoLog
}

func createTable(tx *bolt.Tx) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	if _, err := tx.CreateBucket(entriesBucket); err != nil {
		return err
	}
	if err := meta.Put(versionKey, encodeRecord(versionKey, nil, formatVersion)); err != nil {
		return err
	}
	return (&table{meta: meta, revision: emptyRevision}).saveState()
}

// fillTable is createTable with content.
func fillTable(tx *bolt.Tx, entries []store.Entry, revision uint64) error {
	if err := createTable(tx); err != nil {
		return err
	}
	t := &table{meta: tx.Bucket(metaBucket), entries: tx.Bucket(entriesBucket), revision: revision}
	for _, entry := range entries {
		if err := t.put(entry); err != nil {
			return err
		}
	}
	return t.saveState()
}

func openTable(tx *bolt.Tx) (*table, error) {
	t := &table{meta: tx.Bucket(metaBucket)}
	if t.meta == nil {
		return nil, damagef("bucket %q is missing", metaBucket)
	}
	var version uint64
	if _, err := decodeRecord(versionKey, t.meta.Get(versionKey), &version); err != nil {
		return nil, err
	}
	if version > formatVersion {
		return nil, newerError("format", version, formatVersion)
	}
	if _, err := decodeRecord(stateKey, t.meta.Get(stateKey), &t.revision, &t.digest); err != nil {
		return nil, err
	}
	if t.entries = tx.Bucket(entriesBucket); t.entries == nil {
		return nil, damagef("bucket %q is missing", entriesBucket)
	}
	return t, nil
}

func (t *table) saveState() error {
	return t.meta.Put(stateKey, encodeRecord(stateKey, nil, t.revision, t.digest))
}

// verify reads every entry.
func (t *table) verify() error {
	var digest uint64
	err := t.entries.ForEach(func(key, record []byte) error {
		if _, err := decodeEntry(key, record); err != nil {
			return err
		}
		digest += uint64(storedChecksum(record))
		return nil
	})
	if err == nil && digest != t.digest {
		return damagef("entries are missing or out of date")
	}
	return err
}

// apply advances the revision if the batch changes anything. After
// [store.ErrConflict] the table is as it was.
func (t *table) apply(b store.Batch) ([]store.Change, error) {
	for _, c := range b.If {
		current, _, err := t.get(c.Key)
		if err != nil {
			return nil, err
		}
		if current.ModRevision != c.ModRevision {
			return nil, fmt.Errorf("%w: %q is at revision %d, not %d",
				store.ErrConflict, c.Key, current.ModRevision, c.ModRevision)
		}
	}
	revision := t.revision + 1
	changes := make([]store.Change, 0, len(b.Writes))
	replaced := make([]store.Entry, 0, len(b.Writes))
	for _, w := range b.Writes {
		old, oldChecksum, err := t.get(w.Key)
		if err != nil {
			return nil, err
		}
		exists := old.ModRevision != 0
		if w.Delete && !exists {
			continue
		}
		t.digest -= uint64(oldChecksum)
		change := store.Change{Entry: store.Entry{Key: w.Key, ModRevision: revision}, Deleted: w.Delete}
		if w.Delete {
			err = t.entries.Delete([]byte(w.Key))
		} else {
			change.Value, change.CreateRevision = w.Value, revision
			if exists {
				change.CreateRevision = old.CreateRevision
			}
			err = t.put(change.Entry)
		}
		if err != nil {
			return nil, err
		}
		old.Key = w.Key
		changes, replaced = append(changes, change), append(replaced, old)
	}
	if len(changes) == 0 {
		return nil, nil
	}
	if t.revision = revision; t.undo == nil {
		return changes, nil
	}
	return changes, t.undo.add(revision, replaced)
}

// get returns an entry and its checksum, both zero if the key is absent.
func (t *table) get(key string) (store.Entry, uint32, error) {
	record := t.entries.Get([]byte(key))
	if record == nil {
		return store.Entry{}, 0, nil
	}
	entry, err := decodeEntry([]byte(key), record)
	if err != nil {
		return store.Entry{}, 0, err
	}
	return entry, storedChecksum(record), nil
}

func (t *table) put(e store.Entry) error {
	record := encodeEntry(e)
	t.digest += uint64(storedChecksum(record))
	return t.entries.Put([]byte(e.Key), record)
}
