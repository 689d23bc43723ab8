package scheduler_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zones

	"holdfast/internal/lifecycle"
)

func periodic(settings ...string) job {
	return job{ID: "cron", Type: "batch", InJob: block("periodic", settings...)}
}

func children(c *cluster, parent job) (children []job) {
	for _, child := range c.View().Children(parent.Key()) {
		children = append(children, job{ID: child.Key.ID})
	}
	slices.SortFunc(children, func(a, b job) int { return strings.Compare(a.ID, b.ID) })
	return children
}

func TestPeriodicStartTimes(t *testing.T) {
	const newYork = `time_zone = "America/New_York"`
	for name, story := range map[string]struct {
		job        job
		from, want string
	}{
		"UTC by default":           {periodic(`crons = ["0 6 * * *"]`), "2026-01-01", "[01-01 06:00 01-02 06:00 01-03 06:00]"},
		"several lines":            {periodic(`crons = ["0 18 * * *", "0 6 * * *"]`), "2026-01-01", "[01-01 06:00 01-01 18:00 01-02 06:00]"},
		"a line with no time left": {periodic(`crons = ["0 6 * * *", "0 0 7 1 1 * 2026"]`), "2026-01-01", "[01-01 06:00 01-01 07:00 01-02 06:00]"},
		"local time follows DST":   {periodic(`crons = ["0 9 * * *"]`, newYork), "2026-03-07", "[03-07 14:00 03-08 13:00 03-09 13:00]"},
		// As Nomad documents it: a time that does not exist is skipped, and one that exists twice runs twice.
		"the skipped hour":  {periodic(`crons = ["30 2 * * *"]`, newYork), "2026-03-07", "[03-07 07:30 03-09 06:30 03-10 06:30]"},
		"the repeated hour": {periodic(`crons = ["30 1 * * *"]`, newYork), "2026-11-01", "[11-01 05:30 11-01 06:30 11-02 06:30]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := oneNode(t)
			var err error
			if c.Now, err = time.Parse(time.DateOnly, story.from); err != nil {
				t.Fatal(err)
			}
			c.Run(story.job)
			var starts []string
			for range 3 {
				c.Sleep()
				starts = append(starts, c.Now.Format("01-02 15:04"))
			}
			equal(t, "starts", starts, story.want)
			equal(t, "children", len(children(c, story.job)), 3)
			c.Expect(story.job, "")
		})
	}
}

func TestMissedStartsAreMadeUpForOnce(t *testing.T) {
	c, cron := oneNode(t), periodic(`cron = "@hourly"`)
	c.Run(cron)
	c.Now = c.Now.Add(5*time.Hour + 40*time.Minute)
	c.Settle()
	equal(t, "children", len(children(c, cron)), 1)

	child := children(c, cron)[0]
	c.End(lifecycle.Succeeded, c.Live(child)...)
	c.CollectGarbage()
	equal(t, "children after collection", len(children(c, cron)), 0)
	equal(t, "time to the next start", c.Sleep(), 20*time.Minute)
}

func TestProhibitOverlapSkipsAStart(t *testing.T) {
	c, cron := oneNode(t), periodic(`cron = "@hourly"`, "prohibit_overlap = true")
	c.Run(cron)
	c.Sleep()
	c.Sleep()
	c.End(lifecycle.Succeeded, c.Live(children(c, cron)[0])...)
	equal(t, "children", len(children(c, cron)), 1)
	c.Sleep()
	equal(t, "the next child", children(c, cron)[1].ID, "cron/periodic-1767236400")
}

func TestAStoppedOrDisabledJobStartsNothing(t *testing.T) {
	c, cron := oneNode(t), periodic(`cron = "@hourly"`)
	c.Run(periodic(`cron = "@hourly"`, "enabled = false"))
	equal(t, "idle while disabled", c.Wake.IsZero(), true)
	c.Run(cron)
	c.Stop(cron, false)
	equal(t, "idle while stopped", c.Wake.IsZero(), true)
	c.Now = c.Now.Add(24 * time.Hour)
	c.Run(cron)
	equal(t, "children", len(children(c, cron)), 0)
}

func TestAPeriodicJobRemembersItsLastResults(t *testing.T) {
	c, cron := oneNode(t), periodic(`cron = "@hourly"`)
	cron.InGroup = noReschedule
	c.Run(cron)
	var ends []time.Time
	for _, outcome := range []lifecycle.Outcome{lifecycle.Succeeded, lifecycle.Succeeded, lifecycle.Failed} {
		c.Sleep()
		c.End(outcome, c.Live(children(c, cron)[0])...)
		ends = append(ends, c.Now)
		c.CollectGarbage()
	}
	equal(t, "children", len(children(c, cron)), 0)
	equal(t, "last results", []time.Time{c.Progress(cron).LastSuccess, c.Progress(cron).LastFailure}, ends[1:])
}
