package disk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAReaderNeverSeesHalfAWrite(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	versions := [][]byte{bytes.Repeat([]byte("a"), 1<<18), bytes.Repeat([]byte("b"), 1<<17)}
	must(t, Write(path, versions[0]))
	done := make(chan error, 1)
	go func() {
		var err error
		for i := range 20 {
			err = errors.Join(err, Write(path, versions[i%2]))
		}
		done <- err
	}()
	for len(done) == 0 {
		if data, err := os.ReadFile(path); err != nil || !bytes.Equal(data, versions[0]) && !bytes.Equal(data, versions[1]) {
			t.Errorf("read %d bytes, %v", len(data), err)
			break
		}
	}
	must(t, <-done)
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
	checkPrivate(t, path)
}

func TestALockHasOneHolder(t *testing.T) {
	dir := t.TempDir()
	first, err := Lock(dir)
	must(t, err)
	checkPrivate(t, first.Name())
	if _, err := Lock(dir); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second lock gives %v", err)
	}
	must(t, first.Close())
	second, err := Lock(dir)
	must(t, err)
	must(t, second.Close())
	if _, err := Lock(filepath.Join(dir, "absent")); err == nil || errors.Is(err, ErrLocked) {
		t.Errorf("a missing folder gives %v", err)
	}
}

func checkPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("%s has mode %v", path, info.Mode())
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
