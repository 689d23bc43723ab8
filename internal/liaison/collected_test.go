package liaison

import (
	"log/slog"
	"testing"
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/scheduler/schedulertest"
)

func TestAnOlderStoreDoesNotRunCollectedWorkAgain(t *testing.T) {
	for name, c := range map[string]struct {
		job       job
		hasFolder bool
		// collectedAfter is the time from the job's submission to the node's last collection.
		collectedAfter time.Duration
		live, fresh    int
	}{
		"collected batch work":           {work, false, time.Minute, 0, 0},
		"a collected service":            {web, false, time.Minute, 2, 2},
		"a lost record":                  {work, true, time.Minute, 2, 0},
		"work that has not yet got here": {work, false, -time.Minute, 2, 0},
	} {
		old := schedulertest.New(t, self)
		old.Run(c.job)
		last := Collected{At: old.Now.Add(c.collectedAfter)}
		old.Order(SettleCollected(old.View(), self.ID, last, nil, func(string) bool { return c.hasFolder }, old.Now), nil)
		equal(t, name, []int{len(old.Live(c.job)), len(old.View().Allocs) - 2}, []int{c.live, c.fresh})
	}
}

func TestAnEndIsStoredAndMarkedBeforeItsRemoval(t *testing.T) {
	c := schedulertest.New(t, self)
	c.Run(work)
	alloc, reporter := c.Live(work)[0], NewReporter(c.State, slog.New(slog.DiscardHandler))
	var atMark *lifecycle.End
	reporter.Mark = func(Collected) error {
		atMark = c.View().Statuses[alloc.ID].Value.End()
		return nil
	}
	reporter.Report(&model.Status{Alloc: alloc.ID, Group: &lifecycle.Group{End: &lifecycle.End{Outcome: lifecycle.Stopped}}})
	reporter.Removed(alloc)
	go reporter.Run(t.Context())
	reporter.Flush(t.Context())
	equal(t, "the end was stored, and the allocations left", []any{atMark != nil, len(c.View().Allocs)}, "[true 1]")
}
