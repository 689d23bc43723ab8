package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// expectWhole fails unless all that the text holds is still there once the value is encoded again.
func expectWhole[T any](t *testing.T, text []byte, value T) {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	var before, after map[string]any
	if err := errors.Join(json.Unmarshal(text, &before), json.Unmarshal(encoded, &after)); err != nil {
		t.Fatal(err)
	}
	addedSince := cmp.FilterPath(func(path cmp.Path) bool {
		step, isKey := path.Last().(cmp.MapIndex)
		if !isKey {
			return false
		}
		old, _ := step.Values()
		return !old.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(before, after, addedSince); diff != "" {
		t.Error(diff)
	}
}

func TestARecordOfFormat1OpensWhole(t *testing.T) {
	run, err := ReadRun("testdata/format1.run")
	if err != nil {
		t.Fatal(err)
	}
	expectWhole(t, readFile(t, "testdata/format1.run"), run)
}

func TestRequestsOfProtocol1KeepTheirShape(t *testing.T) {
	for line := range bytes.Lines(readFile(t, "testdata/protocol1.jsonl")) {
		var request Request
		if err := json.Unmarshal(line, &request); err != nil {
			t.Fatal(err)
		}
		expectWhole(t, line, request)
	}
}

func TestARecordOfAnotherFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "newer.run")
	if err := os.WriteFile(path, []byte(`{"Version": 2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadRun(path); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}
