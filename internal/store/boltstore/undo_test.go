package boltstore

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"testing"

	bolt "go.etcd.io/bbolt"

	"holdfast/internal/store"
)

func historyOf(t *testing.T, s *Store) store.Past {
	t.Helper()
	past, err := s.History(t.Context(), 0)
	must(t, err)
	return past
}

func openBytes(t *testing.T, data []byte) *Store {
	t.Helper()
	path := newPath(t)
	must(t, os.WriteFile(path, data, fileMode))
	s, _ := mustOpen(t, path)
	return s
}

func TestHistoryOutlastsTheProcess(t *testing.T) {
	data, content := sample(t)
	past := historyOf(t, openBytes(t, data))
	if past.Since != 1 || uint64(len(past.Commits)) != content.revision-1 {
		t.Fatalf("%d commits since %d, of a store at %d", len(past.Commits), past.Since, content.revision)
	}
}

func TestHistoryIsBoundedAndTheFileLevelsOff(t *testing.T) {
	path := newPath(t)
	s, _ := mustOpen(t, path)
	s.db.NoSync = true
	// Each run makes, changes and deletes records, as a batch job's does.
	runs := func(from, to int) (used int64) {
		for run := from; run < to; run += 50 {
			for step := range 4 {
				var b store.Batch
				for i := range 50 {
					b.Writes = append(b.Writes, store.Write{Key: fmt.Sprint("status/", run+i), Value: make([]byte, 400*(step+1)+i), Delete: step == 3})
				}
				mustApply(t, s, b)
			}
		}
		must(t, s.db.View(func(tx *bolt.Tx) error { used = tx.Size(); return nil }))
		return used
	}
	early, late := runs(0, 5000), runs(5000, 15_000)
	if late > early+early/20 || late > 2*undoBytes {
		t.Errorf("the file grew from %d to %d bytes", early, late)
	}
	past := historyOf(t, s)
	if kept := len(past.Commits) * 50 / 4; kept < 2500 || kept > 3500 || past.Commits[0].Revision != past.Since+1 {
		t.Errorf("the history has %d runs since %d", kept, past.Since)
	}
}

func TestWritesOfAReleaseWithoutHistoryEndIt(t *testing.T) {
	data, content := sample(t)
	s := openBytes(t, edited(t, data, nil, func(tx *bolt.Tx) error {
		return withTable(tx, func(_ *bolt.Tx, table *table) error {
			if _, err := table.apply(put("marked", []byte("unlogged"))); err != nil {
				return err
			}
			return table.saveState()
		})
	}))
	if past := historyOf(t, s); past.Since != content.revision+1 || past.Commits != nil {
		t.Fatalf("the history begins at %d, before the write at %d", past.Since, content.revision+1)
	}
	mustApply(t, s, put("marked", []byte("logged")))
	if past := historyOf(t, s); past.Since != content.revision+1 || len(past.Commits) != 1 || string(past.Before[0].Value) != "unlogged" {
		t.Fatalf("the new history is %+v", past)
	}
}

func TestDamagedHistoryCostsOnlyHistory(t *testing.T) {
	sound, want := sample(t)
	var page int
	must(t, openBytes(t, sound).db.View(func(tx *bolt.Tx) error {
		page = int(tx.Bucket(undoBucket).Root()) * tx.DB().Info().PageSize
		return nil
	}))
	badPage := bytes.Clone(sound)
	clear(badPage[page:][:64])
	badRecord := edited(t, sound, nil, func(tx *bolt.Tx) error { return tx.Bucket(undoBucket).Put(undoKey(5, 3), []byte("garbled")) })

	for name, c := range map[string]struct {
		data  []byte
		since uint64
	}{"a page": {badPage, want.revision}, "a record": {badRecord, 5}} {
		s := openBytes(t, c.data)
		if !reflect.DeepEqual(contentOf(t, s), want) {
			t.Errorf("%s: the content was lost", name)
		}
		mustApply(t, s, put("next", nil))
		if past := historyOf(t, s); past.Since != c.since || uint64(len(past.Commits)) != want.revision+1-c.since {
			t.Errorf("%s: %d commits since %d; want them since %d", name, len(past.Commits), past.Since, c.since)
		}
	}
}
