// Package schedulertest is a cluster for tests: the real state, orders and planner, with a store in
// memory, a clock that is set by hand, and nodes that report what the test tells them to.
package schedulertest

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler"
	"holdfast/internal/state"
)

// T is what testing.T and rapid.T share.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Equal fails the test unless the values print alike.
func Equal(t T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Epoch is when a Cluster begins.
var Epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Node returns a machine with 4 cores, 4000 MHz and 4000 MiB.
func Node(name string) *model.Node {
	return &model.Node{
		ID: name + "-0000000", Name: name, Datacenter: "dc1", Pool: "default", Drivers: map[string]string{"raw_exec": ""},
		CPU: 4000, MemoryMB: 4000, Cores: []int{0, 1, 2, 3}, IP: "127.0.0.1", MinPort: 20000, MaxPort: 32000,
	}
}

// Cluster is for use by one goroutine.
type Cluster struct {
	T     T
	State *state.State
	// Awake is since when the scheduler has run, and Wake when it has asked to run next.
	Now, Awake, Wake time.Time

	store    *memory
	planners uint64
}

// New returns a cluster of those nodes.
func New(t T, nodes ...*model.Node) *Cluster {
	c := (&Cluster{T: t, Now: Epoch, Awake: Epoch}).over(newMemory())
	for _, node := range nodes {
		c.Write(state.PutNode(node))
	}
	return c
}

// Backup returns a cluster with a copy of the store as it is now.
func (c *Cluster) Backup() *Cluster { return c.over(c.store.clone()) }

// Blank returns a cluster at the same time, with an empty store.
func (c *Cluster) Blank() *Cluster { return c.over(newMemory()) }

func (c *Cluster) over(backing *memory) *Cluster {
	ctx := c.T.Context()
	st, err := state.Load(ctx, backing)
	Must(c.T, err)
	go func() { _ = st.Follow(ctx) }() // it ends with the test
	// Far ahead, so that the two clusters never make the same ID.
	return &Cluster{T: c.T, State: st, Now: c.Now, Awake: c.Awake, store: backing, planners: c.planners + 1<<32}
}

// View holds still until the next write.
func (c *Cluster) View() (view *state.View) {
	c.State.Read(func(v *state.View) { view = v })
	return view
}

// Origin is an operator, now.
func (c *Cluster) Origin() orders.Origin { return orders.Origin{By: "ann", Now: c.Now} }

// Apply stores an update. It takes an order's results as they are.
func (c *Cluster) Apply(update state.Update, err error) {
	c.T.Helper()
	Must(c.T, err)
	_, err = c.State.Apply(c.T.Context(), update)
	Must(c.T, err)
}

// Write stores records together.
func (c *Cluster) Write(writes ...state.Write) {
	c.Apply(state.Update{Steps: [][]state.Write{writes}}, nil)
}

// Order stores an order, and settles.
func (c *Cluster) Order(update state.Update, err error) {
	c.T.Helper()
	c.Apply(update, err)
	c.Settle()
}

// Run submits a job, and settles.
func (c *Cluster) Run(job Job) {
	c.T.Helper()
	c.Order(orders.Register(c.View(), job.Spec(c.T), c.Origin()))
}

// Stop stops a job, and settles.
func (c *Cluster) Stop(job Job, purge bool) {
	c.T.Helper()
	c.Order(orders.Stop(c.View(), job.Key(), purge, false, c.Origin()))
}

// Planner returns a planner for the present view.
func (c *Cluster) Planner() *scheduler.Planner {
	var seed [32]byte
	c.planners++
	binary.BigEndian.PutUint64(seed[:], c.planners)
	return scheduler.NewPlanner(c.View(), c.Now, c.Awake, seed)
}

// Plans plans every job from one view, in the order of their names, and stores nothing.
func (c *Cluster) Plans() (plans []scheduler.Plan) {
	planner := c.Planner()
	for _, key := range slices.SortedFunc(maps.Keys(c.View().Jobs), func(a, b model.JobKey) int { return strings.Compare(a.ID, b.ID) }) {
		plans = append(plans, planner.Plan(key))
	}
	return plans
}

// Settle plans until there is nothing to write, and fails the test if that does not happen.
func (c *Cluster) Settle() {
	c.T.Helper()
	for range 12 {
		before := c.State.Revision()
		c.Wake = time.Time{}
		for _, plan := range c.Plans() {
			c.Apply(plan.Update, nil)
			if !plan.Wake.IsZero() && (c.Wake.IsZero() || plan.Wake.Before(c.Wake)) {
				c.Wake = plan.Wake
			}
		}
		if c.State.Revision() == before {
			if !c.Wake.IsZero() && !c.Wake.After(c.Now) {
				c.T.Fatalf("at %v the scheduler asks to be woken at %v", c.Now, c.Wake)
			}
			return
		}
	}
	c.T.Fatalf("planning reaches no fixed point")
}

// Sleep goes to the time that the scheduler asked for, settles, and returns how long that was.
func (c *Cluster) Sleep() time.Duration {
	c.T.Helper()
	if c.Wake.IsZero() {
		c.T.Fatalf("the scheduler waits for no time")
	}
	slept := c.Wake.Sub(c.Now)
	c.Now = c.Wake
	c.Settle()
	return slept
}

// Progress returns a job's settled progress.
func (c *Cluster) Progress(job Job) *model.Progress { return c.View().SettledProgress(job.Key()) }

// Live returns a job's allocations that have neither ended nor been told to, oldest first.
func (c *Cluster) Live(job Job) []*model.Alloc {
	view := c.View()
	return slices.DeleteFunc(view.AllocsOf(job.Key()), func(a *model.Alloc) bool { return a.Stop != nil || view.Statuses[a.ID].Value.End() != nil })
}

// Expect compares the live allocations, each as index, "v" and version, with a "c" after a canary.
func (c *Cluster) Expect(job Job, want string) {
	c.T.Helper()
	var names []string
	for _, alloc := range c.Live(job) {
		name := fmt.Sprintf("%dv%d", alloc.Index, alloc.JobVersion)
		if alloc.Canary {
			name += "c"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	Equal(c.T, "live allocations", strings.Join(names, " "), want)
}
