package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/limittest"
)

// FuzzRecords replaces one file of a folder. With sealed, the text gets an envelope and a true checksum.
func FuzzRecords(f *testing.F) {
	d := In(f.TempDir())
	must(f, os.CopyFS(string(d), os.DirFS(string(golden))))
	paths, err := filepath.Glob(filepath.Join(string(d), "*"))
	must(f, err)
	whole, originals := load(f, d), make([][]byte, len(paths))
	for i, path := range paths {
		originals[i], err = os.ReadFile(path)
		must(f, err)
		f.Add(uint8(i), originals[i], false)
		var wrapped envelope
		if must(f, json.Unmarshal(originals[i], &wrapped)); wrapped.Content != nil {
			f.Add(uint8(i), []byte(wrapped.Content), true)
			f.Add(uint8(i), []byte(`{}`), true)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text []byte, sealed bool) {
		path, original := paths[int(which)%len(paths)], originals[int(which)%len(paths)]
		if sealed {
			text = fmt.Appendf(nil, `{"Format":1,"Checksum":%d,"Content":%s}`, crc32.ChecksumIEEE(text), text)
		}
		must(t, os.WriteFile(path, text, 0o600))
		defer func() { must(t, os.WriteFile(path, original, 0o600)) }()
		got, err := d.Load()
		if !errors.Is(err, ErrNewer) {
			must(t, err)
		}
		for _, record := range whole.Records {
			own := d.file(record.Alloc.ID, allocSuffix)
			i := slices.IndexFunc(got.Records, func(r Record) bool { return r.Alloc.ID == record.Alloc.ID })
			switch affected := path == own || path == d.file(string(record.Spec.ID), specSuffix); {
			case i < 0 && (!affected || got.Damaged[own] == nil && err == nil):
				t.Fatalf("%s is lost, and the damage is %v", own, got.Damaged)
			case i >= 0 && (!affected || !sealed && !isSealed(text, original)) && !reflect.DeepEqual(got.Records[i], record):
				t.Fatalf("%s has changed", own)
			case i >= 0 && affected:
				supervise(got.Records[i])
			}
		}
	})
}

// isSealed reports whether the text has a checksum of its own, as a copy of another file does.
func isSealed(text, original []byte) bool {
	var a, b envelope
	return json.Unmarshal(text, &a) == nil && json.Unmarshal(original, &b) == nil && a.Checksum != b.Checksum && a.Checksum == crc32.ChecksumIEEE(a.Content)
}

// supervise takes the node's first decisions about a record.
func supervise(record Record) {
	spec := record.Spec
	_, _, _ = spec.Key(), spec.Batch(), spec.IsParent()
	policy := lifecycle.NewPolicy(spec.Job, spec.Job.LookupTaskGroup(record.Alloc.Group), 0)
	for _, conditions := range []lifecycle.Conditions{{}, {Hold: &lifecycle.Hold{}}, {Stop: &lifecycle.Order{Outcome: lifecycle.Stopped}}} {
		m := lifecycle.Machine{
			Policy: policy, Group: record.Group.Clone(), Now: time.Unix(2e9, 0), Boot: "boot",
			NameRun: func(int, int) (string, string) { return "run", "run.scope" },
		}
		m.Advance(conditions)
	}
}

func TestAFlippedBitInTheFormatIsDamage(t *testing.T) {
	d := copyOfGolden(t)
	path := d.file(load(t, d).Records[0].Alloc.ID, allocSuffix)
	data, err := os.ReadFile(path)
	must(t, err)
	for bit := range 8 {
		flipped := slices.Clone(data)
		flipped[len(`{"Format":`)] ^= 1 << bit
		must(t, os.WriteFile(path, flipped, 0o600))
		if got := load(t, d); got.Damaged[path] == nil || len(got.Records) != 2 {
			t.Errorf("bit %d: %d records, and the damage is %v", bit, len(got.Records), got.Damaged)
		}
	}
}

func TestLimits(t *testing.T) {
	loadWith := func(text []byte, size int64) func(*testing.T) error {
		return func(t *testing.T) error {
			d := copyOfGolden(t)
			path := d.file("other", allocSuffix)
			must(t, errors.Join(os.WriteFile(path, text, 0o600), os.Truncate(path, size)))
			return load(t, d).Damaged[path]
		}
	}
	limittest.Run(t, []limittest.Case{
		{Name: "size", Want: "damaged", Read: loadWith(nil, 1<<36)},
		{Name: "nesting", Want: "damaged", Read: loadWith(slices.Repeat([]byte("["), 1<<20), maxFileBytes)},
	})
}
