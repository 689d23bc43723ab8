package logfile

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSeries(t *testing.T) Series { return Series{Dir: t.TempDir(), Stem: "web.stdout"} }

func splice(w *Writer, data []byte) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	defer writer.Close()
	if _, err := writer.Write(data); err != nil {
		return err
	}
	moved, err := w.Splice(int(reader.Fd()), len(data))
	if err == nil && moved != len(data) {
		err = fmt.Errorf("moved %d of %d bytes", moved, len(data))
	}
	return err
}

func readFrom(t rapid.TB, series Series, from Position) []byte {
	t.Helper()
	reader := NewReader(series, from)
	defer reader.Close()
	data, err := io.ReadAll(reader)
	must(t, err)
	return data
}

// stream is a series with a model of all that was written to it.
type stream struct {
	series  Series
	limits  Limits
	writer  *Writer
	written []byte
}

func newStream(t *rapid.T, dir string, maxFiles int) *stream {
	s := &stream{series: Series{Dir: dir, Stem: "web.stdout"}, limits: Limits{maxFiles, rapid.Int64Range(8, 64).Draw(t, "file size")}}
	s.writer = NewWriter(s.series, s.limits)
	t.Cleanup(func() { s.writer.Close() })
	return s
}

func (s *stream) write(t *rapid.T) {
	data := rapid.SliceOfN(rapid.Byte(), 1, 150).Draw(t, "data")
	must(t, splice(s.writer, data))
	s.written = append(s.written, data...)
}

func (s *stream) restartWriter(*rapid.T) {
	s.writer.Close()
	s.writer = NewWriter(s.series, s.limits)
}

func TestAFollowerSeesEveryByteOnce(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		s := newStream(t, outer.TempDir(), 1<<20)
		reader := NewReader(s.series, Position{})
		defer func() { reader.Close() }()
		var seen []byte
		t.Repeat(map[string]func(*rapid.T){
			"write":          s.write,
			"restart writer": s.restartWriter,
			"read": func(t *rapid.T) {
				buffer := make([]byte, rapid.IntRange(1, 100).Draw(t, "size"))
				n, err := reader.Read(buffer)
				if seen = append(seen, buffer[:n]...); err != nil && len(seen) < len(s.written) {
					t.Fatalf("%v after %d of %d bytes", err, len(seen), len(s.written))
				}
			},
			"restart reader": func(*rapid.T) {
				reader.Close()
				reader = NewReader(s.series, reader.Position())
			},
		})
		if seen = append(seen, readFrom(t, s.series, reader.Position())...); !bytes.Equal(seen, s.written) {
			t.Fatalf("read %q, wrote %q", seen, s.written)
		}
	})
}

func TestRotationKeepsExactlyTheNewestFiles(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		s := newStream(t, outer.TempDir(), rapid.IntRange(1, 4).Draw(t, "files"))
		t.Repeat(map[string]func(*rapid.T){
			"write":          s.write,
			"restart writer": s.restartWriter,
			"": func(t *rapid.T) {
				size := int(s.limits.MaxFileBytes)
				files := (len(s.written) + size - 1) / size
				kept := s.written[max(0, files-s.limits.MaxFiles)*size:]
				offset, fromEnd := rapid.IntRange(0, len(kept)+2).Draw(t, "offset"), rapid.Bool().Draw(t, "from end")
				skipped := min(offset, len(kept))
				if fromEnd {
					skipped = len(kept) - skipped
				}
				at, err := s.series.Locate(int64(offset), fromEnd)
				must(t, err)
				if got := readFrom(t, s.series, at); !bytes.Equal(got, kept[skipped:]) {
					t.Fatalf("read %q, want %q", got, kept[skipped:])
				}
			},
		})
	})
}

func TestPlantedFilesAreNotFollowed(t *testing.T) {
	for name, plant := range map[string]func(target, path string) error{
		"link": os.Symlink,
		"FIFO": func(_, path string) error { return unix.Mkfifo(path, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			series, target := newSeries(t), filepath.Join(t.TempDir(), "target")
			must(t, os.WriteFile(target, []byte("private"), 0o600))
			for _, number := range []int{0, 1, 9} {
				must(t, plant(target, filepath.Join(series.Dir, series.Name(number))))
			}
			for _, mode := range []int{os.O_RDONLY, os.O_WRONLY} {
				if _, err := series.Open(0, mode); err == nil {
					t.Errorf("it was opened in mode %d", mode)
				}
			}
			writer := NewWriter(series, Limits{MaxFiles: 20, MaxFileBytes: 4})
			defer writer.Close()
			must(t, splice(writer, []byte("123456")))
			if got := readFrom(t, series, Position{}); string(got) != "123456" {
				t.Errorf("read %q", got)
			}
			if got, err := os.ReadFile(target); err != nil || string(got) != "private" {
				t.Errorf("the target holds %q, %v", got, err)
			}
		})
	}
}

func TestALinkInPlaceOfTheFolderIsNotFollowed(t *testing.T) {
	target := t.TempDir()
	series := Series{Dir: filepath.Join(t.TempDir(), "logs"), Stem: "web.stdout"}
	must(t, os.Symlink(target, series.Dir))
	if err := NewWriter(series, Limits{1, 1}).Open(); err == nil {
		t.Error("the writer opened it")
	}
	if entries, err := os.ReadDir(target); err != nil || len(entries) > 0 {
		t.Errorf("the target holds %v, %v", entries, err)
	}
}

func TestWritingAfterATruncationLeavesNoHole(t *testing.T) {
	series := newSeries(t)
	writer := NewWriter(series, Limits{2, 100})
	defer writer.Close()
	must(t, splice(writer, []byte("before")))
	must(t, os.Truncate(filepath.Join(series.Dir, series.Name(0)), 0))
	must(t, splice(writer, []byte("after")))
	if got := readFrom(t, series, Position{}); string(got) != "after" {
		t.Errorf("read %q", got)
	}
}

func TestOnlyItsOwnNamesCount(t *testing.T) {
	series := newSeries(t)
	for _, suffix := range []string{".10", ".2", ".02", ".-1", ".+3", ".", ".4.gz", "x.5"} {
		must(t, os.WriteFile(filepath.Join(series.Dir, series.Stem+suffix), nil, 0o600))
	}
	if numbers, err := series.Numbers(); err != nil || !slices.Equal(numbers, []int{2, 10}) {
		t.Errorf("got %v, %v", numbers, err)
	}
}
