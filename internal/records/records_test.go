package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"holdfast/internal/model"
)

// golden was written in format 1, and must never be regenerated: nodes have files like these.
const golden = Dir("testdata/format1")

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

func load(t rapid.TB, d Dir) Contents {
	t.Helper()
	contents, err := d.Load()
	must(t, err)
	return contents
}

func copyOfGolden(t *testing.T) Dir {
	t.Helper()
	d := In(t.TempDir())
	must(t, os.CopyFS(string(d), os.DirFS(string(golden))))
	return d
}

func decode(t *testing.T, data []byte) (value any) {
	t.Helper()
	must(t, json.Unmarshal(data, &value))
	return value
}

// covers reports whether loaded has all that stored says. It may have more, since fields may be added.
func covers(loaded, stored any) bool {
	switch stored := stored.(type) {
	case map[string]any:
		fields, _ := loaded.(map[string]any)
		for name, value := range stored {
			if !covers(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := loaded.([]any)
		return slices.EqualFunc(items, stored, covers)
	}
	return loaded == stored
}

func TestFormat1LoadsWhole(t *testing.T) {
	contents := load(t, golden)
	if len(contents.Records) != 3 || len(contents.Exits) != 1 || len(contents.Damaged) != 0 {
		t.Fatalf("got %+v", contents)
	}
	loaded := map[string]any{}
	for _, record := range contents.Records {
		loaded[golden.file(record.Alloc.ID, allocSuffix)] = record
		loaded[golden.file(string(record.Alloc.Spec), specSuffix)] = record.Spec
	}
	for id, run := range contents.Exits {
		loaded[golden.ExitFile(id)] = run
	}
	for path, value := range loaded {
		data, err := os.ReadFile(path)
		must(t, err)
		stored := decode(t, data)
		if filepath.Ext(path) != exitSuffix {
			stored = stored.(map[string]any)["Content"]
		}
		again, err := json.Marshal(value)
		must(t, err)
		if got := decode(t, again); !covers(got, stored) {
			t.Errorf("%s lost something (-stored +loaded):\n%s", path, cmp.Diff(stored, got))
		}
	}
}

func TestSaveLoadAndRemove(t *testing.T) {
	d, want := In(t.TempDir()), load(t, golden).Records
	if empty := load(t, d); len(empty.Records) > 0 {
		t.Fatalf("a missing folder holds %+v", empty)
	}
	must(t, d.Tidy())
	must(t, d.Save(want))
	want[0].Group.Parked = "changed"
	must(t, d.Save(want[:1]))
	if diff := cmp.Diff(want, load(t, d).Records); diff != "" {
		t.Fatal(diff)
	}
	must(t, d.Remove([]string{want[1].Alloc.ID, want[2].Alloc.ID, "absent"}))
	d.RemoveSpecsExcept(map[model.SpecID]bool{want[0].Spec.ID: true})
	if diff := cmp.Diff(want[:1], load(t, d).Records); diff != "" {
		t.Error(diff)
	}
	if entries, err := os.ReadDir(string(d)); err != nil || len(entries) != 2 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestDamageToOneFileCostsNoOther(outer *testing.T) {
	d, whole := copyOfGolden(outer), load(outer, golden)
	paths, err := filepath.Glob(filepath.Join(string(d), "*"))
	must(outer, err)
	rapid.Check(outer, func(t *rapid.T) {
		path := paths[rapid.IntRange(0, len(paths)-1).Draw(t, "file")]
		original, err := os.ReadFile(path)
		must(t, err)
		defer func() { must(t, os.WriteFile(path, original, 0o600)) }()
		damaged, at := slices.Clone(original), rapid.IntRange(0, len(original)-2).Draw(t, "offset")
		switch rapid.SampledFrom([]string{"cut", "zeroed", "flipped"}).Draw(t, "damage") {
		case "cut":
			damaged = damaged[:at]
		case "zeroed":
			clear(damaged[at:])
		case "flipped":
			damaged[at] ^= 1 << rapid.IntRange(0, 4).Draw(t, "bit")
		}
		must(t, os.WriteFile(path, damaged, 0o600))

		got := load(t, d)
		var want []Record
		for _, record := range whole.Records {
			own := d.file(record.Alloc.ID, allocSuffix)
			if path != own && path != d.file(string(record.Spec.ID), specSuffix) {
				want = append(want, record)
			} else if got.Damaged[own] == nil || got.Damaged[path] == nil {
				t.Fatalf("the loss of %s is not reported: %v", own, got.Damaged)
			}
		}
		if !reflect.DeepEqual(got.Records, want) {
			t.Fatal(cmp.Diff(want, got.Records))
		}
		if filepath.Ext(path) != exitSuffix && !reflect.DeepEqual(got.Exits, whole.Exits) {
			t.Fatal(cmp.Diff(whole.Exits, got.Exits))
		}
	})
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	for _, suffix := range []string{allocSuffix, specSuffix} {
		d := copyOfGolden(t)
		path, newer := d.file("newer", suffix), []byte(`{"Format":2,"Content":"in a shape not known yet"}`)
		must(t, os.WriteFile(path, newer, 0o600))
		if _, err := d.Load(); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v", err)
		}
		if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, newer) {
			t.Errorf("the file now holds %q, %v", now, err)
		}
	}
}

func TestAnUnreadableFileIsNotTakenForDamaged(t *testing.T) {
	d := copyOfGolden(t)
	must(t, os.Mkdir(d.file("unreadable", allocSuffix), 0o700))
	if contents, err := d.Load(); err == nil {
		t.Errorf("got %+v", contents)
	}
}

func TestAJobThatWasSetAsideIsSavedAgain(t *testing.T) {
	d := copyOfGolden(t)
	want := load(t, d)
	path := d.file(string(want.Records[0].Spec.ID), specSuffix)
	must(t, os.WriteFile(path, []byte("rubbish"), 0o600))
	aside, err := SetAside(path, time.Now())
	must(t, err)
	must(t, d.Save(want.Records))
	if diff := cmp.Diff(want, load(t, d)); diff != "" {
		t.Error(diff)
	}
	if kept, err := os.ReadFile(aside); err != nil || string(kept) != "rubbish" {
		t.Errorf("set aside: %q, %v", kept, err)
	}
}

func TestTidySparesAnExitThatIsBeingWritten(t *testing.T) {
	d := copyOfGolden(t)
	stays := map[string]bool{".a.alloc123": false, ".b.job123": false, ".c.exit123": true, "d.alloc": true}
	for name := range stays {
		must(t, os.WriteFile(d.file(name, ""), nil, 0o600))
	}
	must(t, d.Tidy())
	for name, want := range stays {
		if _, err := os.Stat(d.file(name, "")); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
