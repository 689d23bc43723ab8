package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"syscall"

	"holdfast/internal/keeper"
	"holdfast/internal/liaison"
	"holdfast/internal/model"
	"holdfast/internal/records"
	"holdfast/internal/store"
)

// disk is the data folder.
type disk struct {
	w *world
	// full refuses every file. With storeHasRoom, the store still writes to its free pages.
	full, storeHasRoom bool
	// refused is set if the last records to be saved were not.
	refused bool
	// records is what a reader sees, and synced what a power cut is sure to leave.
	records, synced map[string]records.Record
	exits           map[string]keeper.Run
	folders         map[string]bool
	collected       liaison.Collected
	store           *modelStore
}

func (d *disk) Save(batch []records.Record) error {
	slices.SortFunc(batch, func(a, b records.Record) int { return strings.Compare(a.Alloc.ID, b.Alloc.ID) })
	for _, record := range batch {
		if d.w.turn(); d.full {
			d.refused = true
			return syscall.ENOSPC
		}
		d.records[record.Alloc.ID] = record
		d.w.at("record written")
	}
	d.w.turn()
	d.sync()
	d.refused = false
	d.w.at("records synced")
	d.w.turn()
	return nil
}

func (d *disk) sync() {
	clear(d.synced)
	maps.Copy(d.synced, d.records)
}

func (d *disk) Remove(ids []string) error {
	for _, id := range ids {
		d.w.turn()
		delete(d.records, id)
		d.w.at("record removed")
	}
	d.w.turn()
	d.sync()
	return nil
}

func (*disk) RemoveSpecsExcept(map[model.SpecID]bool) {}
func (*disk) ExitFile(run string) string              { return run }

func (d *disk) load() records.Contents {
	contents := records.Contents{Exits: maps.Clone(d.exits)}
	for _, id := range slices.Sorted(maps.Keys(d.records)) {
		record := d.records[id]
		if record.Group = asStored(record.Group); d.w.has(realEncoding) {
			data, err := json.Marshal(d.records[id])
			record = records.Record{Spec: record.Spec}
			must(errors.Join(err, json.Unmarshal(data, &record)))
		}
		contents.Records = append(contents.Records, record)
	}
	return contents
}

// cutPower leaves each file that was not synced either as it is or as it was.
func (d *disk) cutPower() {
	either := maps.Clone(d.records)
	maps.Copy(either, d.synced)
	for _, id := range slices.Sorted(maps.Keys(either)) {
		old, existed := d.synced[id]
		if d.records[id] == old || d.w.chance(30) {
			continue
		}
		d.w.reach("a power cut undoes a write")
		if d.records[id] = old; !existed {
			delete(d.records, id)
		}
	}
	d.sync()
}

// modelStore is a store.Store that holds urgent commits in memory while the disk is full.
type modelStore struct {
	w        *world
	revision uint64
	entries  map[string]store.Entry
	// durable is what a boot goes back to, or nil if nothing is held.
	durable *modelStore
	// watcher is the agent's thread in Watch, and commit what it is to see next.
	watcher *thread
	commit  store.Commit
}

func newStore(w *world) *modelStore {
	return &modelStore{w: w, revision: 1, entries: map[string]store.Entry{}}
}

func (s *modelStore) Snapshot(_ context.Context, prefix string) (entries []store.Entry, _ uint64, _ error) {
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, s.entries[key])
		}
	}
	return entries, s.revision, nil
}

type committedKey struct{}

// onCommit has a function told at the moment that a write under the context takes effect.
func onCommit(ctx context.Context, told func()) context.Context {
	return context.WithValue(ctx, committedKey{}, told)
}

func (s *modelStore) Apply(ctx context.Context, batch store.Batch) (uint64, error) {
	w := s.w
	must(batch.Validate())
	w.turn()
	for _, condition := range batch.If {
		if s.entries[condition.Key].ModRevision != condition.ModRevision {
			w.reach("a write to the store conflicts")
			return 0, store.ErrConflict
		}
	}
	if refused := w.disk.full && !w.disk.storeHasRoom; refused && !store.MayHold(ctx) {
		return 0, store.ErrUnwritable
	} else if refused && s.durable == nil {
		s.durable = &modelStore{w: w, revision: s.revision, entries: maps.Clone(s.entries)}
	}
	s.revision++
	s.commit = store.Commit{Revision: s.revision}
	for _, write := range batch.Writes {
		old, exists := s.entries[write.Key]
		entry := store.Entry{Key: write.Key, Value: write.Value, CreateRevision: s.revision, ModRevision: s.revision}
		if exists {
			entry.CreateRevision = old.CreateRevision
		}
		if s.entries[write.Key] = entry; write.Delete {
			delete(s.entries, write.Key)
		}
		s.commit.Changes = append(s.commit.Changes, store.Change{Entry: entry, Deleted: write.Delete})
	}
	if told, ok := ctx.Value(committedKey{}).(func()); ok {
		told()
	}
	revision := s.revision
	w.at("store written")
	w.resume(s.watcher)
	w.turn()
	return revision, nil
}

func (s *modelStore) Watch(context.Context, string, uint64) iter.Seq2[store.Commit, error] {
	return func(yield func(store.Commit, error) bool) {
		s.watcher = s.w.current
		for s.w.suspend(); yield(s.commit, nil); {
			s.w.suspend()
		}
	}
}

func (*modelStore) History(context.Context, uint64) (store.Past, error) {
	return store.Past{}, errors.ErrUnsupported
}

func (*modelStore) Close() error { return nil }
