package boltstore

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// smallFile returns the used part of a store with some history.
func smallFile(f *testing.F) []byte {
	f.Helper()
	path := newPath(f)
	s, _ := mustOpen(f, path)
	for _, key := range []string{"a", "b", "a", "c", "b"} {
		mustApply(f, s, put(key, slices.Repeat([]byte(key), 900)))
	}
	var used int64
	must(f, s.db.View(func(tx *bolt.Tx) error { used = tx.Size(); return nil }))
	data, err := os.ReadFile(path)
	must(f, err)
	return data[:used]
}

// FuzzFile overwrites a part of the file, which must then be set aside, or hold what it held.
func FuzzFile(f *testing.F) {
	sound := smallFile(f)
	for page := range len(sound) / os.Getpagesize() {
		f.Add(uint8(page), uint16(10), []byte{0xff})
	}
	var want content
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte) {
		if want.entries == nil {
			want = contentOf(t, openBytes(t, sound))
		}
		path, data := newPath(t), slices.Clone(sound)
		copy(data[(int(page)*os.Getpagesize()+int(offset)%os.Getpagesize())%len(data):], patch)
		must(t, os.WriteFile(path, data, fileMode))
		s, opened := mustOpen(t, path)
		if opened.Created {
			checkSetAside(t, s, opened, data)
		} else if !reflect.DeepEqual(contentOf(t, s), want) {
			t.Fatal("the content changed and nothing noticed")
		}
		historyOf(t, s)
		mustApply(t, s, put("d", nil))
	})
}

// FuzzRecords stores anything under a true checksum. The store must open and take writes, or be called newer.
func FuzzRecords(f *testing.F) {
	sound := smallFile(f)
	buckets := [][]byte{metaBucket, entriesBucket, undoBucket}
	f.Add(uint8(0), versionKey, encodeRecord(nil, nil, 1)[checksumBytes:])
	f.Add(uint8(0), stateKey, encodeRecord(nil, nil, 6, 0)[checksumBytes:])
	f.Add(uint8(0), undoStateKey, encodeRecord(nil, nil, 1, 6, 0, 9)[checksumBytes:])
	f.Add(uint8(1), []byte("a"), encodeRecord(nil, []byte("value"), 2, 4)[checksumBytes:])
	f.Add(uint8(2), undoKey(6, 0), encodeRecord(nil, []byte("bvalue"), 1, 3, 3, 1)[checksumBytes:])
	f.Fuzz(func(t *testing.T, bucket uint8, key, body []byte) {
		if len(key) == 0 || len(key) > bolt.MaxKeySize {
			return
		}
		path := filepath.Join(t.TempDir(), "edited.db")
		must(t, os.WriteFile(path, edited(t, sound, nil, func(tx *bolt.Tx) error {
			return tx.Bucket(buckets[int(bucket)%len(buckets)]).Put(key, encodeRecord(key, body))
		}), fileMode))
		s, _, err := Open(path)
		if errors.Is(err, ErrNewer) && slices.Equal(key, versionKey) {
			return
		}
		must(t, err)
		defer func() { must(t, s.Close()) }()
		historyOf(t, s)
		mustApply(t, s, put("d", nil))
		historyOf(t, s)
	})
}
