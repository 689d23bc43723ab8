package schedulertest

import (
	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/scheduler"
	"holdfast/internal/state"
)

// Group returns a copy of what an allocation's node last reported.
func (c *Cluster) Group(alloc *model.Alloc) *lifecycle.Group {
	if status := c.View().Statuses[alloc.ID].Value; status != nil {
		return status.Group.Clone()
	}
	return &lifecycle.Group{Started: true}
}

// Report stores a change in an allocation's status.
func (c *Cluster) Report(alloc *model.Alloc, change func(*lifecycle.Group)) {
	group := c.Group(alloc)
	change(group)
	c.Write(state.PutStatus(alloc.ID, &model.Status{Alloc: alloc.ID, Group: group}))
}

// ReportEnd reports an end. A failure has exit code 7, and makes an undecided allocation unhealthy.
func (c *Cluster) ReportEnd(alloc *model.Alloc, outcome lifecycle.Outcome) {
	c.Report(alloc, func(g *lifecycle.Group) {
		g.End = &lifecycle.End{Outcome: outcome, Reason: string(outcome), At: c.Now, WorkDone: outcome == lifecycle.Succeeded}
		if outcome.Charged() {
			g.End.ExitCode = 7
			judge(g, alloc, lifecycle.Unhealthy)
		}
	})
}

// ReportVerdict reports a verdict, unless there is one already.
func (c *Cluster) ReportVerdict(alloc *model.Alloc, verdict lifecycle.Verdict) {
	c.Report(alloc, func(g *lifecycle.Group) { judge(g, alloc, verdict) })
}

func judge(g *lifecycle.Group, alloc *model.Alloc, verdict lifecycle.Verdict) {
	if g.Health.Deployment != alloc.Deployment {
		g.Health = lifecycle.Health{Deployment: alloc.Deployment, Verdict: verdict}
	}
}

// End ends allocations, and settles.
func (c *Cluster) End(outcome lifecycle.Outcome, allocs ...*model.Alloc) {
	c.T.Helper()
	for _, alloc := range allocs {
		c.ReportEnd(alloc, outcome)
	}
	c.Settle()
}

// Healthy finds the job's live allocations healthy, and settles.
func (c *Cluster) Healthy(job Job) {
	c.T.Helper()
	for _, alloc := range c.Live(job) {
		c.ReportVerdict(alloc, lifecycle.Healthy)
	}
	c.Settle()
}

// Obey has the nodes end and remove what they were told to.
func (c *Cluster) Obey() {
	for key := range c.View().Jobs {
		for _, alloc := range c.View().AllocsOf(key) {
			if alloc.Stop != nil && c.Group(alloc).End == nil {
				c.ReportEnd(alloc, alloc.Stop.Outcome)
			}
			if alloc.Collect {
				c.Write(state.PutStatus(alloc.ID, nil), state.DeleteAlloc(alloc))
			}
		}
	}
}

// CollectGarbage is system gc, carried out to the end.
func (c *Cluster) CollectGarbage() {
	c.T.Helper()
	c.Obey()
	c.Settle()
	c.Order(scheduler.FindGarbage(c.View(), scheduler.Retention{Nothing: true}, c.Now).Update, nil)
	c.Obey()
	c.Settle()
}
