package model_test

import (
	"testing"
	"time"

	"holdfast/internal/model"
	"holdfast/internal/scheduler/schedulertest"
)

type job = schedulertest.Job

var equal = schedulertest.Equal

func TestWhichChangesNeedNewProcesses(t *testing.T) {
	base := job{}.Spec(t)
	for next, same := range map[job]bool{
		{Release: 1}: false, {InTask: `user = "ann"`}: false, {InTask: `env { A = "1" }`}: false, {InTask: "resources { cpu = 7 }"}: false,
		{InTask: "leader = true"}: false, {InTask: "logs { disabled = true }"}: false, {InJob: `name = "other"`}: false,
		{InJob: `meta { a = "1" }`}: false, {InGroup: `meta { a = "1" }`}: false, {InGroup: "network {\nport \"http\" {}\n}"}: false,

		{Count: 2}: true, {InJob: "priority = 7"}: true, {InGroup: "restart { attempts = 7 }"}: true, {InGroup: "update { canary = 1 }"}: true,
		{InTask: `kill_timeout = "7s"`}: true, {InTask: `kill_signal = "SIGHUP"`}: true, {InTask: `shutdown_delay = "7s"`}: true,
		{InTask: "logs { max_files = 7 }"}: true, {InTask: `service { name = "web" }`}: true,
	} {
		spec := next.Spec(t)
		equal(t, "same job, same processes", []any{next, base.Same(spec), base.SameProcesses(spec, "g")}, []any{next, false, same})
	}
}

func TestASpecIsNamedByItsContentAlone(t *testing.T) {
	spec := job{}.Spec(t)
	served := spec.Copy()
	served.Version, served.Status, served.SubmitTime = new(uint64(7)), new("running"), new(int64(7))
	equal(t, "ID", model.NewSpec(served).ID, spec.ID)
	equal(t, "same under another release's ID", spec.Same(&model.Spec{ID: "other", Job: spec.Copy()}), true)
}

func TestSixVersionsAreKeptWithTheLastStableOne(t *testing.T) {
	for stable, want := range map[uint64]string{1: "[1 5 6 7 8 9]", 8: "[4 5 6 7 8 9]"} {
		stored, progress := &model.Job{}, &model.Progress{Stable: []uint64{stable}}
		for range 10 {
			stored = stored.WithVersion("spec", time.Time{}, progress)
		}
		var numbers []uint64
		for _, version := range stored.Versions {
			numbers = append(numbers, version.Number)
		}
		equal(t, "versions", numbers, want)
	}
}
