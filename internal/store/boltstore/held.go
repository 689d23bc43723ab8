package boltstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"holdfast/internal/store"
)

const (
	heldFormat = 1
	// Every transaction replays what is held, and the note of it is in memory too.
	maxHeldBytes = 64 << 20
	retryDelay   = time.Second
)

var errInherited = errors.New("the last agent could not write it")

// heldBatch is a commit that is in effect, and not in the file. It is a line of the note.
type heldBatch struct {
	Format int
	// After and Digest are those of the table that the writes follow.
	After, Digest uint64
	Writes        []store.Write
}

// holding is what the disk has refused. Only the writer changes it, under Store.committing.
type holding struct {
	store.Held
	batches []heldBatch
	size    int

	// The first noted batches are in the file at note, and take up notedBytes.
	note       string
	noted      int
	notedBytes int64
}

// Held says which commits are not durable yet.
func (s *Store) Held() store.Held {
	if held := s.shownHeld.Load(); held != nil {
		return *held
	}
	return store.Held{}
}

// replay applies the batches that the table lacks. A commit that failed only in its last sync has left them in it.
func (t *table) replay(batches []heldBatch) error {
	for _, batch := range batches {
		if batch.After == t.revision {
			if _, err := t.apply(store.Batch{Writes: batch.Writes}); err != nil {
				return err
			}
		}
	}
	return nil
}

// hold puts the group into effect without the disk.
func (s *Store) hold(group []*request, cause error) error {
	if s.held.size > maxHeldBytes {
		return fmt.Errorf("%w, and %d MiB of changes are waiting for it already", cause, maxHeldBytes>>20)
	}
	return s.draft(group, false, func(d *draft) error {
		if len(d.commits) > 0 {
			s.noteHeld(d.batches[0].After, cause, d.batches)
			s.history.append(d.commits)
		}
		return nil
	})
}

// noteHeld adds to what is held. durable counts only if nothing was.
func (s *Store) noteHeld(durable uint64, cause error, batches []heldBatch) {
	h := &s.held
	if h.Cause == nil {
		h.After = durable
	}
	h.Cause, h.batches = cause, append(h.batches, batches...)
	for _, batch := range batches {
		h.size += sizeOfWrites(batch.Writes)
	}
	shown := h.Held
	if err := h.extendNote(); err != nil {
		shown.Cause = fmt.Errorf("%w; a restart of the agent would lose the changes too: %w", cause, err)
	}
	s.shownHeld.Store(&shown)
}

// extendNote needs no sync, since the note is of no use after a reboot.
func (h *holding) extendNote() error {
	if h.note == "" || h.noted == len(h.batches) {
		return nil
	}
	var lines bytes.Buffer
	for _, batch := range h.batches[h.noted:] {
		if err := json.NewEncoder(&lines).Encode(batch); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(h.note, os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	if err = file.Truncate(h.notedBytes); err == nil {
		_, err = file.WriteAt(lines.Bytes(), h.notedBytes)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	h.noted, h.notedBytes = len(h.batches), h.notedBytes+int64(lines.Len())
	return nil
}

// release forgets what was held, now that it is durable.
func (s *Store) release() {
	if s.held.Cause != nil {
		_ = os.Remove(s.held.note) // if it stays, it fits no later table
		s.held = holding{note: s.held.note}
		s.shownHeld.Store(nil)
	}
}

// inherit takes over what an earlier process held, as far as it continues this very table.
func (s *Store) inherit(note string) error {
	s.held.note = note
	data, err := os.ReadFile(note)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return s.draft(nil, false, func(d *draft) error {
		t, durable := d.table, d.table.revision
		var fitting []heldBatch
		for line := range bytes.Lines(data) {
			var batch heldBatch
			if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &batch) != nil { // cut short, and so never acknowledged
				break
			} else if batch.Format > heldFormat {
				return newerError(note+" has format", uint64(batch.Format), heldFormat)
			}
			if batch.After == t.revision && batch.Digest == t.digest {
				if err := t.replay([]heldBatch{batch}); err != nil {
					return err
				}
				fitting = append(fitting, batch)
			}
		}
		if len(fitting) == 0 {
			_ = os.Remove(note) // the next batch to be held overwrites it
			return nil
		}
		// The note stays as it is, less a last line that was cut short.
		s.held.noted, s.held.notedBytes = len(fitting), int64(bytes.LastIndexByte(data, '\n')+1)
		s.noteHeld(durable, errInherited, fitting)
		s.history.skipTo(t.revision)
		return nil
	})
}
