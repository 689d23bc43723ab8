package scheduler_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/state"
)

func TestCopiesSpreadOverNodesAndFollowTheCount(t *testing.T) {
	c, web := schedulertest.New(t, node("a"), node("b")), job{Count: 3}
	c.Run(web)
	live := c.Live(web)
	equal(t, "nodes", []string{live[0].Node[:1], live[1].Node[:1], live[2].Node[:1]}, "[a b a]")
	revision := c.State.Revision()
	c.Run(web)
	equal(t, "revision after the same job again", c.State.Revision(), revision)
	c.Run(job{Count: 1})
	c.Expect(web, "0v1")
	equal(t, "the one that stays", c.Live(web)[0].ID, live[0].ID)
}

func TestConstraintOperators(t *testing.T) {
	machine := node("a")
	machine.Meta = map[string]string{"rack": "r2", "disks": "10", "tags": "ssd, gpu", "release": "1.3.0", "beta": "1.3.0-beta1"}
	for _, row := range []struct{ attribute, operator, holds, fails string }{
		{"rack", "=", "r2", "r1"}, {"rack", "==", "r2", "R2"}, {"rack", "is", "${meta.rack}", "${meta.missing}"},
		{"rack", "!=", "r1", "r2"}, {"rack", "not", "${meta.missing}", "r2"},
		{"disks", ">", "9", "10"}, {"disks", ">=", "10", "10.5"}, {"disks", "<", "11", "9"}, {"rack", "<=", "r2", "r10"},
		{"rack", "regexp", "^r[0-9]$", "^2"},
		{"tags", "set_contains", "gpu,ssd", "gpu,hdd"}, {"tags", "set_contains_all", "ssd", "ss"}, {"tags", "set_contains_any", "hdd, gpu", "hdd"},
		{"release", "version", "~> 1.2", ">= 1.2, < 1.3"}, {"beta", "version", ">= 1.3.0-alpha", ">= 1.2"},
		{"beta", "semver", ">= 1.2.0, != 1.3.0", ">= 1.3.0"}, {"release", "semver", "1.3.0", "!= 1.3.0"},
	} {
		for value, placed := range map[string]int{row.holds: 1, row.fails: 0} {
			c, web := schedulertest.New(t, machine), job{InTask: constraint(row.attribute, row.operator, value)}
			c.Run(web)
			equal(t, fmt.Sprintf("placed under %s %s %s", row.attribute, row.operator, value), len(c.Live(web)), placed)
		}
	}
	for text, reason := range map[string]string{
		constraint("rack", "is_set", ""):        "",
		constraint("missing", "is_not_set", ""): "",
		constraint("missing", "!=", "r1"):       "",
		constraint("missing", "is_set", ""):     "node a: constraint ${meta.missing} is_set does not hold: it has no such attribute",
		constraint("rack", "is_not_set", ""):    `node a: constraint ${meta.rack} is_not_set does not hold: it has "r2"`,
		`datacenters = ["eu", "dc*"]`:           "",
		`datacenters = ["eu", "us"]`:            `node a: it is in datacenter "dc1", and the job wants eu or us`,
		`node_pool = "all"`:                     "",
		`node_pool = "gpu"`:                     `node a: it is in node pool "default", and the job wants "gpu"`,
	} {
		c := schedulertest.New(t, machine)
		c.Run(job{InJob: text})
		equal(t, text, c.Progress(job{}).Pending["g"].Reason, reason)
	}
}

func constraint(meta, operator, value string) string {
	return block("constraint", fmt.Sprintf(`attribute = "${meta.%s}"`, meta), fmt.Sprintf("operator = %q", operator), fmt.Sprintf("value = %q", value))
}

func TestDistinctHostsAndProperties(t *testing.T) {
	var nodes []*model.Node
	for name, rack := range map[string]string{"a": "r1", "b": "r1", "c": "r2"} {
		machine := node(name)
		machine.Meta = map[string]string{"rack": rack}
		nodes = append(nodes, machine)
	}
	for text, placed := range map[string]int{
		"constraint { distinct_hosts = true }": 3, constraint("rack", "distinct_property", "1"): 2, constraint("rack", "distinct_property", "2"): 4,
	} {
		c, web := schedulertest.New(t, nodes...), job{Count: 5, InGroup: text}
		c.Run(web)
		expectPending(c, web, 5-placed, "distinct_")
	}
}

func TestWorkThatDoesNotFitSaysWhyAndStartsWhenItDoes(t *testing.T) {
	for reason, shape := range map[string]job{
		"memory is exhausted: the group needs 3000 MiB and 1000 are free": {InTask: "resources { memory = 3000 }"},
		"cpu is exhausted: the group needs 2500 MHz and 1500 are free":    {InTask: "resources { cpu = 2500 }"},
		"cpu is exhausted: the group needs 3000 MHz and 1000 are free":    {InTask: "resources { cores = 3 }"},
		`static port 80 ("http") is taken by another allocation`:          {InGroup: staticPort},
		"the dynamic ports 20000 to 20000 are all taken":                  {InGroup: dynamicPort},
	} {
		machine := node("a")
		machine.MaxPort = machine.MinPort
		c, first, second := schedulertest.New(t, machine), shape, shape
		second.ID = "second"
		c.Run(first)
		c.Run(second)
		expectPending(c, second, 1, reason)
		c.Stop(first, false)
		c.Expect(second, "0v0")
	}
}

func TestNoCoreIsGivenTwice(t *testing.T) {
	c, web := oneNode(t), job{Count: 2, InTask: "resources { cores = 2 }"}
	c.Run(web)
	equal(t, "cores", []any{c.Live(web)[0].Cores, c.Live(web)[1].Cores}, "[map[t:[0 1]] map[t:[2 3]]]")
}

func TestAPortIsNotGivenAwayOnTheStrengthOfAPlanThatMayFail(t *testing.T) {
	c, first, second := oneNode(t), job{ID: "first", InGroup: staticPort}, job{ID: "second", InGroup: staticPort}
	c.Run(first)
	c.Run(second)
	c.Apply(orders.Stop(c.View(), first.Key(), false, false, c.Origin()))
	c.Apply(c.Plans()[1].Update, nil)
	c.Expect(first, "0v0")
	c.Expect(second, "")
}

func TestAnIneligibleNodeKeepsItsWorkAndTakesNoMore(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Run(web)
	c.Order(orders.SetEligible(c.View(), node("a").ID, false, c.Origin()))
	c.Run(job{Release: 1})
	c.Expect(web, "0v0")
	expectPending(c, web, 1, "it is ineligible (cordoned by ann)")
	c.Order(orders.SetEligible(c.View(), node("a").ID, true, c.Origin()))
	c.Expect(web, "0v1")
}

func TestASystemJobRunsOnEachSuitableNode(t *testing.T) {
	broken := node("b")
	broken.Drivers["raw_exec"] = "it is turned off"
	c, agent := schedulertest.New(t, node("a"), broken), job{Type: "system"}
	c.Run(agent)
	c.Expect(agent, "0v0")
	c.Write(state.PutNode(node("b")))
	c.Settle()
	c.Expect(agent, "0v0 0v0")

	c.Write(state.PutNode(broken))
	c.Settle()
	c.Expect(agent, "0v0 0v0") // a running task is not stopped for a change in its node
	c.Run(job{Type: "system", Release: 1})
	c.Expect(agent, "0v1")
}

func TestPurgeAndResubmit(t *testing.T) {
	c, web := oneNode(t), job{InGroup: staticPort}
	c.Run(web)
	old := c.Live(web)[0]
	c.Apply(orders.Stop(c.View(), web.Key(), true, false, c.Origin()))
	c.Run(web) // before the scheduler has seen the purge
	c.Expect(web, "0v0")
	old = c.View().Allocs[old.ID].Value
	equal(t, "the old copy's order", []any{old.Stop.Reason, old.Collect}, "[the job was purged true]")

	c.Stop(web, true)
	equal(t, "job records while processes are left", len(c.View().Jobs), 1)
	c.Obey()
	c.Settle()
	records := func() int {
		view := c.View()
		return len(view.Jobs) + len(view.Progress) + len(view.Specs) + len(view.Allocs) + len(view.Statuses)
	}
	keep := scheduler.Retention{MaxAllocs: 50, MaxAge: 24 * time.Hour}
	c.Apply(scheduler.FindGarbage(c.View(), keep, c.Now.Add(59*time.Minute)).Update, nil)
	equal(t, "records left, and who purged", []any{records(), c.View().Purge(web.Key()).By}, "[1 ann]")
	c.Apply(scheduler.FindGarbage(c.View(), keep, c.Now.Add(time.Hour)).Update, nil)
	equal(t, "records left after an hour", records(), 0)
}

func TestAStoppedJobHasItsOutcomeOnlyWhenItsProcessesAreGone(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Run(web)
	c.Stop(web, false)
	equal(t, "outcome", c.Progress(web).Outcome, "")
	c.Obey()
	c.Settle()
	equal(t, "outcome", c.Progress(web).Outcome, lifecycle.Stopped)
}

func TestAPassGivesRoomToTheHighestPriority(t *testing.T) {
	c := oneNode(t)
	low, high := job{ID: "low", InGroup: staticPort}, job{ID: "high", InGroup: staticPort, InJob: "priority = 90"}
	s := scheduler.New(c.State, slog.New(slog.DiscardHandler))
	c.Apply(orders.Register(c.View(), low.Spec(t), c.Origin()))
	c.Apply(orders.Register(c.View(), high.Spec(t), c.Origin()))
	s.Pass(t.Context())
	c.Expect(high, "0v0")
	c.Expect(low, "")

	c.Apply(orders.Stop(c.View(), high.Key(), false, false, c.Origin()))
	s.Pass(t.Context())
	s.Pass(t.Context())
	c.Expect(low, "0v0")
}
