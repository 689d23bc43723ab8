package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"holdfast/internal/store"
)

// churn writes and deletes enough to split, merge and overflow pages.
func churn(t *testing.T, s *Store, random *rand.Rand) {
	t.Helper()
	var b store.Batch
	deleteShare := random.Float64()
	for _, i := range random.Perm(150)[:60] {
		size := random.IntN(300)
		if i%50 == 0 {
			size *= 40
		}
		b.Writes = append(b.Writes, store.Write{
			Key:    fmt.Sprintf("job/%0*d", 1+i, i),
			Value:  bytes.Repeat([]byte{byte(i)}, size),
			Delete: random.Float64() < deleteShare,
		})
	}
	mustApply(t, s, b)
}

type content struct {
	entries  []store.Entry
	revision uint64
}

func contentOf(t *testing.T, s *Store) content {
	t.Helper()
	entries, revision, err := s.Snapshot(t.Context(), "")
	must(t, err)
	return content{entries, revision}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// sample returns the used part of a well-worn file, and what it holds.
func sample(t *testing.T) ([]byte, content) {
	t.Helper()
	path := newPath(t)
	s, _ := mustOpen(t, path)
	random := rand.New(rand.NewPCG(1, 1))
	for range 8 {
		churn(t, s, random)
	}
	mustApply(t, s, put("marked", []byte("a marked value")))
	var used int64
	must(t, s.db.View(func(tx *bolt.Tx) error { used = tx.Size(); return nil }))
	return readFile(t, path)[:used], contentOf(t, s)
}

// edited returns the file after a change made behind the store's back.
func edited(t *testing.T, data []byte, options *bolt.Options, edit func(*bolt.Tx) error) []byte {
	t.Helper()
	path := newPath(t)
	must(t, os.WriteFile(path, data, fileMode))
	db, err := bolt.Open(path, fileMode, options)
	must(t, err)
	must(t, errors.Join(db.Update(edit), db.Close()))
	return readFile(t, path)
}

func checkSetAside(t *testing.T, s *Store, opened Opened, data []byte) {
	t.Helper()
	if !opened.Created || opened.Damage == nil || !strings.HasPrefix(opened.SetAside, s.path+".damaged-") {
		t.Fatalf("Opened = %+v", opened)
	}
	if !bytes.Equal(readFile(t, opened.SetAside), data) {
		t.Error("the damaged file was changed")
	}
	if got := contentOf(t, s); len(got.entries) != 0 || got.revision != 1 {
		t.Errorf("the new store has %d entries at revision %d", len(got.entries), got.revision)
	}
}

func TestANewFileIsPrivateAndAlone(t *testing.T) {
	path := newPath(t)
	must(t, os.WriteFile(path+".new", []byte("left by a crash"), fileMode))
	if _, opened := mustOpen(t, path); opened != (Opened{Created: true}) {
		t.Errorf("Opened = %+v", opened)
	}
	info, err := os.Stat(path)
	must(t, err)
	if files, _ := filepath.Glob(path + "*"); info.Mode() != 0o600 || len(files) != 1 {
		t.Errorf("mode %v, files %v", info.Mode(), files)
	}
}

func TestASoundFileOpensWithoutAWrite(t *testing.T) {
	path := newPath(t)
	s, _ := mustOpen(t, path)
	random := rand.New(rand.NewPCG(2, 2))
	for round := range 150 {
		churn(t, s, random)
		want, data := contentOf(t, s), readFile(t, path)
		must(t, s.Close())
		var opened Opened
		if s, opened = mustOpen(t, path); opened != (Opened{}) {
			t.Fatalf("round %d: Opened = %+v", round, opened)
		}
		if !reflect.DeepEqual(contentOf(t, s), want) || !bytes.Equal(readFile(t, path), data) {
			t.Fatalf("round %d: opening changed the store", round)
		}
	}
}

func TestADamagedFileIsSetAside(t *testing.T) {
	sound, _ := sample(t)
	pageSize := os.Getpagesize()
	overwritten := func(from, to int) []byte {
		data := bytes.Clone(sound)
		copy(data[from:to], bytes.Repeat([]byte{0xA5}, to-from))
		return data
	}
	path := newPath(t) // Shared, so that the names of the damaged files collide.
	for name, data := range map[string][]byte{
		"zero length":   {},
		"text":          []byte("not a database\n"),
		"truncated":     sound[:len(sound)/2],
		"first header":  overwritten(0, 64),
		"second header": overwritten(pageSize, pageSize+64),
		"middle pages":  overwritten(2*pageSize, len(sound)-pageSize),
		"value":         bytes.ReplaceAll(sound, []byte("a marked value"), []byte("a marred value")),
		"lost entry": edited(t, sound, nil, func(tx *bolt.Tx) error {
			return tx.Bucket(entriesBucket).Delete([]byte("marked"))
		}),
		"version": edited(t, sound, nil, func(tx *bolt.Tx) error {
			record := encodeRecord(versionKey, nil, formatVersion)
			record[len(record)-1]++
			return tx.Bucket(metaBucket).Put(versionKey, record)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.WriteFile(path, data, fileMode))
			s, opened := mustOpen(t, path)
			checkSetAside(t, s, opened, data)
		})
	}
}

func garble(random *rand.Rand, data []byte) []byte {
	size := os.Getpagesize()
	anyPage := func() []byte { return data[random.IntN(len(data)/size)*size:][:size] }
	for range 1 + random.IntN(3) {
		switch p := anyPage(); random.IntN(6) {
		case 0:
			p[random.IntN(size)] ^= 1 << random.IntN(8)
		case 1: // Counts and pointers are at the start of a page.
			p[random.IntN(64)] ^= 1 << random.IntN(8)
		case 2:
			native.PutUint64(p[8*random.IntN(8):], random.Uint64N(uint64(len(data)/size)))
		case 3:
			for i := random.IntN(size); i < size; i++ {
				p[i] = byte(random.Uint32())
			}
		case 4:
			clear(p)
		case 5: // Another page's content under this page's number.
			copy(p[8:], anyPage()[8:])
		}
	}
	if random.IntN(20) == 0 {
		return data[:random.IntN(len(data))]
	}
	return data
}

// Garbling may hit only unused bytes. Then the store must be whole, and stay so.
func TestGarblingIsFoundOrHarmless(t *testing.T) {
	sound, want := sample(t)
	whole := historyOf(t, openBytes(t, sound)).Commits
	const seeds = 500
	found := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			path, data := newPath(t), garble(random, bytes.Clone(sound))
			must(t, os.WriteFile(path, data, fileMode))
			s, opened := mustOpen(t, path)
			if opened.Created {
				found++
				checkSetAside(t, s, opened, data)
				return
			}
			if !reflect.DeepEqual(contentOf(t, s), want) {
				t.Fatal("the content changed and nothing noticed")
			}
			if past := historyOf(t, s); !reflect.DeepEqual(past.Commits, append([]store.Commit(nil), whole[len(whole)-len(past.Commits):]...)) {
				t.Fatal("the history changed and nothing noticed")
			}
			churn(t, s, random)
			churn(t, s, random)
			must(t, s.Close())
			if _, opened := mustOpen(t, path); opened != (Opened{}) {
				t.Fatalf("the damage showed only later: %+v", opened)
			}
		})
	}
	t.Logf("%d of %d garbled files were set aside", found, seeds)
}

func TestANewerFileIsRefusedUntouched(t *testing.T) {
	sound, _ := sample(t)
	for _, noFreelist := range []bool{false, true} {
		data := edited(t, sound, &bolt.Options{NoFreelistSync: noFreelist}, func(tx *bolt.Tx) error {
			return errors.Join(
				tx.DeleteBucket(entriesBucket),
				tx.Bucket(metaBucket).Put(versionKey, encodeRecord(versionKey, nil, formatVersion+1)))
		})
		path := newPath(t)
		must(t, os.WriteFile(path, data, fileMode))
		if _, _, err := Open(path); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), "install that version") {
			t.Errorf("Open: %v", err)
		}
		if !bytes.Equal(readFile(t, path), data) {
			t.Error("the file was changed")
		}
	}
}

func TestOtherFailuresAreNotDamage(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T, path string){
		"in use":        func(t *testing.T, path string) { mustOpen(t, path) },
		"a folder":      func(t *testing.T, path string) { must(t, os.Mkdir(path, 0o700)) },
		"dangling link": func(t *testing.T, path string) { must(t, os.Symlink("unmounted/state.db", path)) },
		"no replacement can be made": func(t *testing.T, path string) {
			must(t, errors.Join(os.WriteFile(path, nil, fileMode), os.Mkdir(path+".new", 0o700)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			prepare(t, path)
			before, _ := filepath.Glob(path + "*")
			if _, _, err := Open(path); err == nil {
				t.Error("Open succeeded")
			}
			if after, _ := filepath.Glob(path + "*"); !reflect.DeepEqual(before, after) {
				t.Errorf("the files %v became %v", before, after)
			}
		})
	}
}

// failingDisk fails every read after a number of good ones.
type failingDisk struct {
	data      []byte
	goodReads int
}

func (d *failingDisk) ReadAt(p []byte, offset int64) (int, error) {
	if d.goodReads--; d.goodReads < 0 {
		return 0, syscall.EIO
	}
	return bytes.NewReader(d.data).ReadAt(p, offset)
}

func TestAReadErrorIsNotDamage(t *testing.T) {
	sound, _ := sample(t)
	for reads := 0; ; reads++ {
		err := checkPages(&failingDisk{sound, reads}, int64(len(sound)), false)
		if err == nil {
			return
		}
		if !errors.Is(err, syscall.EIO) || errors.Is(err, errDamaged) {
			t.Fatalf("after %d reads: %v", reads, err)
		}
	}
}

func TestTruncationWhileOpenIsAnErrorNotACrash(t *testing.T) {
	sound, _ := sample(t)
	path := newPath(t)
	must(t, os.WriteFile(path, sound, fileMode))
	s, _ := mustOpen(t, path)
	must(t, os.Truncate(path, int64(2*os.Getpagesize())))
	if _, _, err := s.Snapshot(t.Context(), ""); err == nil {
		t.Error("Snapshot succeeded")
	}
	if _, err := s.Apply(t.Context(), put("k", nil)); err == nil {
		t.Error("Apply succeeded")
	}
}
