package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"os"
	"reflect"
	"strings"
	"testing"

	"holdfast/internal/lifecycle"
)

// The golden file was saved by the first release with snapshots. It is never made again.
func golden(t *testing.T) []byte {
	t.Helper()
	file, err := os.ReadFile("testdata/format-1.snap")
	must(t, err)
	return file
}

func TestTheFirstFormatIsStillRestored(t *testing.T) {
	snapshot, err := Decode(golden(t))
	must(t, err)
	c := newCluster(t, "b")
	expect(t, restore(c, snapshot), "done restored, report restored, web restored")
	c.Expect(job{ID: "web"}, "0v0")
	c.Expect(job{ID: "done"}, "")
	equal(t, "the outcome", c.Progress(job{ID: "done"}).Outcome, lifecycle.Succeeded)
	equal(t, "tokens", len(c.View().Tokens), 1)
}

func TestAChangedByteIsRefusedOrHarmless(t *testing.T) {
	file := golden(t)
	want, err := Decode(file)
	must(t, err)
	for i := 0; i < len(file); i += max(1, min(i, len(file)-i)/20) {
		if _, err := Decode(file[:i]); err == nil || i > 1 && !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("the first %d of %d bytes: %v", i, len(file), err)
		}
		changed := bytes.Clone(file)
		changed[i] ^= 0x10
		if got, err := Decode(changed); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("a change of byte %d went unnoticed", i)
		}
	}
}

func TestOtherFilesAreRefusedWithTheCause(t *testing.T) {
	archive := func(head, lines, summed string) []byte {
		file, err := pack(epoch, member{metaName, []byte(head)}, member{stateName, []byte(lines)},
			member{sumsName, checksums(sha256.Sum256([]byte(head)), sha256.Sum256([]byte(summed)))})
		must(t, err)
		return file
	}
	const ours = `{"Holdfast":{"Format":1}}`
	var bomb bytes.Buffer
	zipped := gzip.NewWriter(&bomb)
	members := tar.NewWriter(zipped)
	must(t, members.WriteHeader(&tar.Header{Name: metaName, Size: int64(len(ours))}))
	_, err := members.Write([]byte(ours))
	must(t, err)
	must(t, members.WriteHeader(&tar.Header{Name: stateName, Size: maxStateBytes + 1}))
	must(t, zipped.Close())

	for want, file := range map[string][]byte{
		"not a snapshot":             []byte(`job "web" {}`),
		"made by Nomad":              archive(`{"Version":1,"ID":"2-10-1","Index":10,"Term":2}`, "", ""),
		"format 2, from holdfast 9":  archive(`{"Holdfast":{"Format":2,"Release":"9"}}`, "", ""),
		"not match its checksums":    archive(ours, "{}\n", ""),
		"over the limit of 64 MiB":   make([]byte, MaxFileBytes+1),
		"or of 256 MiB unpacked":     bomb.Bytes(),
		"damaged (invalid character": archive(ours, "?\n", "?\n"),
	} {
		if _, err := Decode(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
