package state

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/store"
)

// golden was written in format 1, and must never be regenerated: stores hold records like these.
const golden = "testdata/format1.json"

// rewrite encodes all that a view holds, by key.
func rewrite(view *View) map[string][]byte {
	writes := []Write{put(formatKey, &view.format)}
	for key, row := range view.Jobs {
		writes = append(writes, PutJob(key, row.Value), PutProgress(key, view.Progress[key].Value))
		for _, spec := range view.Specs[key] {
			writes = append(writes, PutSpec(spec))
		}
		for _, alloc := range view.AllocsOf(key) {
			writes = append(writes, PutAlloc(alloc), PutStatus(alloc.ID, view.Statuses[alloc.ID].Value))
		}
	}
	for id, row := range view.Nodes {
		writes = append(writes, PutNode(row.Value), PutControl(id, view.Control(id)))
	}
	values := map[string][]byte{}
	for _, write := range writes {
		values[write.Key] = write.Value
	}
	return values
}

// withoutAdditions drops the fields that old lacks, since those may be added within a format.
func withoutAdditions(old, now any) any {
	switch old := old.(type) {
	case map[string]any:
		if fields, ok := now.(map[string]any); ok {
			kept := map[string]any{}
			for name := range old {
				kept[name] = withoutAdditions(old[name], fields[name])
			}
			return kept
		}
	case []any:
		if items, ok := now.([]any); ok && len(items) == len(old) {
			for i := range items {
				items[i] = withoutAdditions(old[i], items[i])
			}
		}
	}
	return now
}

func TestFormat1LoadsWhole(t *testing.T) {
	data, err := os.ReadFile(golden)
	must(t, err)
	var records map[string]json.RawMessage
	must(t, json.Unmarshal(data, &records))
	var writes []store.Write
	for key, value := range records {
		writes = append(writes, store.Write{Key: key, Value: value})
	}
	var rewritten map[string][]byte
	load(t, openStore(t, writes...)).Read(func(view *View) { rewritten = rewrite(view) })
	for key, value := range records {
		var old, now any
		must(t, json.Unmarshal(value, &old))
		if err := json.Unmarshal(rewritten[key], &now); err != nil {
			t.Errorf("%s is lost: %v", key, err)
		} else if diff := cmp.Diff(old, withoutAdditions(old, now)); diff != "" {
			t.Errorf("%s: %s", key, diff)
		}
	}
}
