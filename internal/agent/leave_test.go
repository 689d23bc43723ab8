package agent

import (
	"testing"

	"holdfast/internal/config"
	"holdfast/internal/paths"
	"holdfast/units"
)

func TestTheKillModeTable(t *testing.T) {
	modes := []string{"process", "none", "mixed", "control-group"}
	for _, row := range []struct {
		event            string
		unit             units.Service
		want, withConfig [4]action
	}{
		{"crash or bare signal", units.Service{}, [4]action{keep, keep, keep, keep}, [4]action{keep, keep, keep, keep}},
		{"restart", units.Service{Job: "restart"}, [4]action{keep, keep, keep, keep}, [4]action{keep, keep, keep, keep}},
		{"a stop overtaken by a start", units.Service{Job: "start"}, [4]action{keep, keep, keep, keep}, [4]action{keep, keep, keep, keep}},
		{"stop", units.Service{Job: "stop"}, [4]action{keep, keep, drain, stop}, [4]action{drain, drain, drain, stop}},
		{"shutdown", units.Service{Job: "stop", ShuttingDown: true}, [4]action{stop, stop, drain, stop}, [4]action{drain, drain, drain, stop}},
		{"shutdown after a stop", units.Service{ShuttingDown: true}, [4]action{stop, stop, drain, stop}, [4]action{drain, drain, drain, stop}},
	} {
		for i, mode := range modes {
			row.unit.KillMode = mode
			h := &home{instance: paths.System(paths.DefaultName)}
			if got := h.judge(row.unit, "").action; got != row.want[i] {
				t.Errorf("%s under %s: got %s, want %s", row.event, mode, got, row.want[i])
			}
			h.config.DrainOnShutdown = &config.Drain{}
			if got := h.judge(row.unit, "").action; got != row.withConfig[i] {
				t.Errorf("%s under %s with drain_on_shutdown: got %s, want %s", row.event, mode, got, row.withConfig[i])
			}
		}
	}
}

func TestSystemJobsAreSparedOnlyWhileTheHostStays(t *testing.T) {
	h := &home{config: config.Config{DrainOnShutdown: &config.Drain{IgnoreSystemJobs: true}}}
	for v, want := range map[verdict]bool{
		{action: drain, when: unitStop}: true, {action: drain, when: farewell}: false, {action: stop, when: unitStop}: false,
	} {
		if got := h.departure(v).KeepSystemJobs; got != want {
			t.Errorf("%+v: got %v", v, got)
		}
	}
}
