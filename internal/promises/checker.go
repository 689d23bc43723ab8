// Package promises judges a history of one node against holdfast's seven promises. It is pure. It goes by
// what the tester, the tasks and the kernel saw, and takes the agent's word only as a claim to be checked.
//
// Where the facts allow two readings, it takes the one in which the promise was kept.
package promises

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Promise is one of the seven, by its number.
type Promise int

// The promises, as docs/architecture.md words them.
const (
	Undisturbed Promise = iota + 1
	StopMeansKillMode
	AStopEnds
	NeverTwo
	NothingLost
	TheTruth
	OnlyItsOwn
)

func (p Promise) String() string {
	names := [...]string{"undisturbed", "stop means what KillMode says", "a stop ends", "never two", "nothing accepted is lost", "the truth", "only its own"}
	return fmt.Sprintf("promise %d (%s)", int(p), names[p-1])
}

// Entry is a fact with its time, on a clock that never jumps or goes back, not even at a boot.
type Entry struct {
	At   time.Duration
	Fact Fact
}

func (e Entry) String() string {
	return fmt.Sprintf("%10.3f %s %+v", e.At.Seconds(), strings.TrimPrefix(fmt.Sprintf("%T", e.Fact), "promises."), e.Fact)
}

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	At      time.Duration
	// Subject is the run, task or job.
	Subject, What string
	// Facts are the latest about its job and the node.
	Facts []Entry
}

func (v Violation) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is broken at %.3f: %s %s", v.Promise, v.At.Seconds(), v.Subject, v.What)
	for _, entry := range v.Facts {
		fmt.Fprintf(&text, "\n  %s", entry)
	}
	return text.String()
}

const (
	// slack is what promise 3 allows beyond a stop's stages.
	slack = time.Second
	// uptake is how long a working agent may take to act on an order, or to show an exit.
	uptake = time.Second
	// trailLength is how many facts are kept about each job, and about the node.
	trailLength = 24
)

// Checker takes the facts of one node in the order of their times. Its zero value is ready for use.
type Checker struct {
	// KeeperLosesExits is for Linux before 6.15, where an exit that no keeper saw is unknown.
	KeeperLosesExits bool

	violations []Violation
	now        time.Duration
	current    Fact
	trail      trail

	jobs       map[string]*job
	runs       map[string]*run
	live       []*run
	orders     map[int]*order
	bystanders map[string]bool
	census     []string

	down [faults]bool
	// keeperTime runs while a keeper can act, and agentTime while an agent can too.
	keeperTime, agentTime time.Duration
	// leaving is set from Leaving until the agent is back.
	leaving *departure
	// draining is set from a drain until the next Rest.
	draining bool
}

// Observe takes in the next fact.
func (c *Checker) Observe(at time.Duration, fact Fact) {
	if c.jobs == nil {
		c.jobs, c.runs, c.orders, c.bystanders = map[string]*job{}, map[string]*run{}, map[int]*order{}, map[string]bool{}
	}
	if passed := at - c.now; passed > 0 {
		if c.now = at; !c.down[Starved] && !c.down[KeeperDown] {
			c.keeperTime += passed
			if !c.down[AgentDown] && !c.down[Slowed] {
				c.agentTime += passed
			}
		}
	}
	c.current = fact
	fact.apply(c)
}

// Violations returns all that have been found so far. Each is reported once.
func (c *Checker) Violations() []Violation { return c.violations }

type trail []Entry

func (c *Checker) remember(t *trail) {
	if len(*t) == 2*trailLength {
		*t = slices.Delete(*t, 0, trailLength)
	}
	*t = append(*t, Entry{c.now, c.current})
}

func (c *Checker) violation(p Promise, j *job, subject, what string) Violation {
	facts := slices.Clone(c.trail[max(0, len(c.trail)-trailLength):])
	if j != nil {
		facts = append(facts, j.trail...)
	}
	slices.SortStableFunc(facts, func(a, b Entry) int { return int(a.At - b.At) })
	return Violation{Promise: p, At: c.now, Subject: subject, What: what, Facts: facts}
}

func (c *Checker) report(p Promise, j *job, subject, format string, args ...any) {
	if !slices.ContainsFunc(c.violations, func(v Violation) bool { return v.Promise == p && v.Subject == subject }) {
		c.violations = append(c.violations, c.violation(p, j, subject, fmt.Sprintf(format, args...)))
	}
}
