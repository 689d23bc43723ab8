package server

import (
	"testing"

	"holdfast/internal/keeper"
)

func TestKillsAreSharedAmongCgroupsThatWentTogether(t *testing.T) {
	const clean, failed, killed = 0, 1, 2
	for name, c := range map[string]struct {
		kills  uint64
		own    int
		rivals []int
		want   uint64
	}{
		"no kill is never invented":              {0, underPressure + killed, nil, 0},
		"alone, it has them all":                 {3, failed, nil, 3},
		"two victims get one each":               {2, underPressure + killed, []int{underPressure + failed}, 1},
		"also when the lesser is reaped first":   {2, underPressure + failed, []int{underPressure + killed}, 1},
		"one kill goes to the likelier":          {1, underPressure + failed, []int{underPressure + killed}, 0},
		"an outside SIGKILL beside a real one":   {1, killed, []int{underPressure + failed}, 0},
		"however many kills the real one had":    {3, killed, []int{underPressure + failed}, 0},
		"the real one beside an outside SIGKILL": {2, underPressure + failed, []int{killed, clean}, 2},
		"with no notices, SIGKILL tells":         {1, failed, []int{killed}, 0},
		"with no notices, equals get one each":   {2, killed, []int{killed}, 1},
	} {
		if got := share(c.kills, c.own, c.rivals); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAKilledVisitorHidesNoOOMKillOfItsTask(t *testing.T) {
	if got := visitorsShare(2, keeper.Exit{Signal: sigkill}); got != 1 {
		t.Errorf("a visitor that was killed takes %d of 2 kills, want 1", got)
	}
	if got := visitorsShare(2, keeper.Exit{}); got != 2 {
		t.Errorf("a visitor that outlived both kills takes %d, want 2", got)
	}
}
