package allocdir_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"holdfast/internal/allocdir"
)

// furnished returns folders with a task "t", and a folder outside them. Each has a file that says where it is.
func furnished(t *testing.T) (dir allocdir.Dir, outside string) {
	t.Helper()
	outside = t.TempDir()
	dir = allocdir.For(outside, filepath.Join(outside, "secrets"), "id")
	if err := errors.Join(
		os.Mkdir(filepath.Join(outside, "alloc"), 0o700), os.Mkdir(filepath.Join(outside, "secrets"), 0o700),
		dir.Prepare(allocdir.TaskSetup{Name: "t", UID: os.Geteuid()}),
		os.WriteFile(filepath.Join(outside, "file"), []byte("outside"), 0o600),
		os.WriteFile(filepath.Join(dir.Local("t"), "file"), []byte("inside"), 0o600),
		os.WriteFile(filepath.Join(dir.Secrets("t"), "file"), []byte("secret"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return dir, outside
}

func content(dir allocdir.Dir, path string) (string, error) {
	entry, err := dir.Find(path)
	if err != nil {
		return "", err
	}
	defer entry.Close()
	file, err := entry.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return string(data), err
}

func TestOnlyTheAllocationsOwnFilesAreRead(t *testing.T) {
	dir, outside := furnished(t)
	local := dir.Local("t")
	err := errors.Join(unix.Mkfifo(filepath.Join(local, "fifo"), 0o600),
		os.MkdirAll(dir.SecretsLink("own"), 0o700), os.WriteFile(filepath.Join(dir.SecretsLink("own"), "file"), nil, 0o600))
	for name, target := range map[string]string{
		"near": "../local/file", "absolute": outside, "up": "../../../..", "secret": "../secrets", "own": "../../own/secrets", "loop": "loop",
	} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(local, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]error{
		"t/local/file": nil, "/t/local/file": nil, "alloc/../t//local/near": nil,
		"../../file": allocdir.ErrOutside, "/../../file": allocdir.ErrOutside, "t/../../id/t/local/file": allocdir.ErrOutside,
		"t/local/absolute/file": allocdir.ErrOutside, "t/local/up/file": allocdir.ErrOutside, "t/local/secret/file": allocdir.ErrOutside,
		"t/secrets": allocdir.ErrSecret, "t/local/../secrets/file": allocdir.ErrSecret, "t/local/own/file": allocdir.ErrSecret,
		"t/local/fifo": allocdir.ErrNotRegular, "t": allocdir.ErrNotRegular, "t/local/loop": unix.ELOOP, "none": fs.ErrNotExist, "a\x00b": unix.EINVAL,
	} {
		if got, err := content(dir, path); !errors.Is(err, want) || err == nil && got != "inside" {
			t.Errorf("%q: got %q and %v, want %v", path, got, err, want)
		}
	}
}

func TestALinkThatIsSwappedInLeadsNowhere(t *testing.T) {
	dir, outside := furnished(t)
	link := filepath.Join(dir.Task("t"), "link")
	if err := os.Symlink(outside, link); err != nil {
		t.Fatal(err)
	}
	var done atomic.Bool
	var swapper sync.WaitGroup
	defer swapper.Wait()
	defer done.Store(true)
	swapper.Go(func() {
		for !done.Load() {
			if err := unix.Renameat2(unix.AT_FDCWD, link, unix.AT_FDCWD, dir.Local("t"), unix.RENAME_EXCHANGE); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for read, refused := 0, 0; (read < 100 || refused < 100) && !t.Failed(); {
		switch got, err := content(dir, "t/local/file"); {
		case got == "inside":
			read++
		case errors.Is(err, allocdir.ErrOutside):
			refused++
		default:
			t.Fatalf("got %q and %v", got, err)
		}
	}
}
