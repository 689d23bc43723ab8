package driver

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDecodeConfig(t *testing.T) {
	got, err := DecodeConfig(Exec, map[string]any{
		"command": "sleep", "args": []any{"a", 10, 2.5, 1e7, true}, "work_dir": "${NOMAD_TASK_DIR}",
		"pid_mode": "host", "ipc_mode": nil, "cap_drop": []string{"ALL"},
	})
	want := Config{
		Command: "sleep", Args: []string{"a", "10", "2.5", "10000000", "true"}, WorkDir: "${NOMAD_TASK_DIR}",
		PIDMode: "host", CapDrop: []string{"ALL"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if got, err := DecodeConfig(RawExec, map[string]any{"command": "x", "oom_score_adj": 500.0}); err != nil || got.OOMScoreAdj != 500 {
		t.Errorf("got %+v, %v; want an OOM score of 500", got, err)
	}
}

func TestDecodeConfigNamesEveryFaultyKey(t *testing.T) {
	for _, test := range []struct {
		driver string
		raw    map[string]any
		keys   []string
	}{
		{Exec, nil, []string{"command"}},
		{Exec, map[string]any{"command": "", "args": "-v"}, []string{"args", "command"}},
		{Exec, map[string]any{"command": "a\x00", "args": []any{nil}}, []string{"args", "command"}},
		{Exec, map[string]any{"command": "x", "cap_add": []any{"fly"}, "oom_score_adj": 1, "pid_mode": "own"}, []string{"cap_add", "oom_score_adj", "pid_mode"}},
		{RawExec, map[string]any{"command": "x", "cgroup_v2_override": "a", "oom_score_adj": -1, "work_dir": "a"}, []string{"cgroup_v2_override", "oom_score_adj", "work_dir"}},
	} {
		_, err := DecodeConfig(test.driver, test.raw)
		faults, _ := errors.AsType[ConfigError](err)
		var keys []string
		for _, fault := range faults {
			keys = append(keys, fault.Key)
		}
		if !slices.Equal(keys, test.keys) {
			t.Errorf("%v: got %v; want faults in %v", test.raw, err, test.keys)
		}
	}
}

func TestCapabilities(t *testing.T) {
	few := []string{"chown", "kill", "CAP_SYS_TIME"}
	for _, test := range []struct {
		name               string
		allowed, add, drop []string
		want               []int
	}{
		{"default", nil, nil, nil, []int{0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 27, 29, 31}},
		{"none allowed", []string{}, nil, nil, nil},
		{"allowing is not adding", few, nil, nil, []int{unix.CAP_CHOWN, unix.CAP_KILL}},
		{"add and drop", few, []string{"Sys_Time"}, []string{"kill"}, []int{unix.CAP_CHOWN, unix.CAP_SYS_TIME}},
		{"add all", few, []string{"all"}, []string{"kill"}, []int{unix.CAP_CHOWN, unix.CAP_SYS_TIME}},
		{"drop all", []string{"all"}, []string{"checkpoint_restore"}, []string{"ALL"}, []int{unix.CAP_CHECKPOINT_RESTORE}},
	} {
		if got, err := Capabilities(test.allowed, test.add, test.drop); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, %v; want %v", test.name, got, err, test.want)
		}
	}
	if got, err := Capabilities(nil, []string{"sys_admin"}, nil); err == nil {
		t.Errorf("got %v for a capability that is not allowed; want an error", got)
	}
}
