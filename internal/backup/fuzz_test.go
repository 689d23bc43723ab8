package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"holdfast/internal/lifecycle"
	"holdfast/internal/limittest"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/store"
)

func FuzzFile(f *testing.F) {
	file, err := os.ReadFile("testdata/format-1.snap")
	must(f, err)
	f.Add(file, false)
	zipped, err := gzip.NewReader(bytes.NewReader(file))
	must(f, err)
	var archive bytes.Buffer
	_, err = archive.ReadFrom(zipped)
	must(f, err)
	f.Add(archive.Bytes(), true)
	want, err := Decode(file)
	must(f, err)
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	must(f, err)
	f.Fuzz(func(t *testing.T, data []byte, zip bool) {
		if zip { // behind gzip's own checksum
			packed.Reset()
			zipper.Reset(&packed)
			_, err := zipper.Write(data)
			must(t, errors.Join(err, zipper.Close()))
			data = packed.Bytes()
		}
		if got, err := Decode(data); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatal("the snapshot changed and nothing noticed")
		}
	})
}

// FuzzRecords replaces one of the store's records, behind every checksum. What is not refused must
// be restored and planned.
func FuzzRecords(f *testing.F) {
	c := schedulertest.New(f, schedulertest.Node("a"))
	c.Run(web)
	c.Run(work)
	c.Run(hourly)
	c.Healthy(web)
	c.End(lifecycle.Succeeded, c.Live(work)[0])
	sound := save(c)
	for i, e := range sound.Entries {
		f.Add(uint8(i), e.Value)
		f.Add(uint8(i), []byte(`{}`))
	}
	f.Fuzz(func(t *testing.T, which uint8, value []byte) {
		snapshot := &Snapshot{Origin: sound.Origin, Entries: slices.Clone(sound.Entries)}
		snapshot.Entries[int(which)%len(sound.Entries)].Value = value
		c := newCluster(t, "b")
		if _, err := try(c, snapshot, false); err != nil {
			if text := err.Error(); !strings.Contains(text, "damaged") && !strings.Contains(text, "newer") && !errors.Is(err, store.ErrTooLarge) {
				t.Fatal(err)
			}
			return
		}
		c.Settle()
		for key := range c.View().Jobs {
			c.Order(orders.Stop(c.View(), key, true, false, c.Origin()))
		}
	})
}

// bomb is a snapshot whose state is said to be of that size, and begins with so many copies of a text.
func bomb(t *testing.T, size int64, text string, copies int) []byte {
	t.Helper()
	var file bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&file, gzip.BestSpeed)
	must(t, err)
	archive, head := tar.NewWriter(zipped), `{"Holdfast":{"Format":1}}`
	must(t, archive.WriteHeader(&tar.Header{Name: metaName, Size: int64(len(head))}))
	_, err = archive.Write([]byte(head))
	must(t, errors.Join(err, archive.WriteHeader(&tar.Header{Name: stateName, Size: size})))
	_, err = archive.Write([]byte(strings.Repeat(text, copies)))
	must(t, errors.Join(err, zipped.Close()))
	return file.Bytes()
}

func TestLimits(t *testing.T) {
	decoding := func(size int64, text string, copies int) func(*testing.T) error {
		return func(t *testing.T) error {
			_, err := Decode(bomb(t, size, text, copies))
			return err
		}
	}
	limittest.Run(t, []limittest.Case{
		{Name: "unpacked size", Want: "over the limit", Read: decoding(1<<40, "", 0)},
		{Name: "records", Want: "over the limit", Read: decoding(maxStateBytes, "{}\n", 2*maxEntries)},
		{Name: "one record", Want: "damaged", Read: decoding(maxStateBytes, "[", 2*maxLineBytes)},
	})
}
