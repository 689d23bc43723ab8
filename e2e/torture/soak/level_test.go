package main

import (
	"io"
	"testing"
)

func TestOnlyWhatLevelsOffPasses(t *testing.T) {
	for name, c := range map[string]struct {
		at    func(runs int) int
		level bool
	}{
		"flat":                        {func(int) int { return 7 }, true},
		"filling up to a limit":       {func(runs int) int { return min(runs, 30_000) }, true},
		"a sawtooth":                  {func(runs int) int { return runs % 5000 }, true},
		"one leak in a thousand runs": {func(runs int) int { return runs / 1000 }, false},
		"a leak that begins late":     {func(runs int) int { return max(0, runs-80_000) }, false},
	} {
		var samples []sample
		for runs := 0; runs < 100_000; runs += 1000 {
			samples = append(samples, sample{runs, []gauge{{name: name, slack: 4}}, []int{c.at(runs)}})
		}
		if err := judge(io.Discard, samples); (err == nil) != c.level {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
