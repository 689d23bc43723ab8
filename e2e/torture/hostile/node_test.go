// Package hostile tests a node on a machine that works against it. Every limit that it exhausts is one of a test node.
// What needs a virtual machine has the build tag torture.
package hostile

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"holdfast/e2e/torture/site"
	"holdfast/internal/promises"
	"holdfast/internal/wire"
)

const dataDir = "/var/lib/holdfast"

// node has methods that fail the test.
type node struct {
	*site.Ledger
	t *testing.T
}

// start gives a node with a service that nothing may disturb.
func start(t *testing.T, vm bool, script string) node {
	m, err := site.Start(t.Context(), vm, script)
	if err != nil {
		t.Fatal(err)
	}
	n := node{site.NewLedger(m, "/run/notes"), t}
	t.Cleanup(func() { n.must(m.Close()) })
	n.launch(site.Job{ID: "steady"})
	return n
}

// step runs a subtest, after which the node must be at rest with no promise broken and no warning of a fault.
func (n node) step(name string, body func(node)) {
	if !n.t.Run(name, func(t *testing.T) {
		n := node{n.Ledger, t}
		defer func() {
			if t.Failed() {
				t.Log(n.Journal())
			}
		}()
		body(n)
		n.must(n.Settle(t.Context()))
		n.awaitStory("steady", "start")
		n.await("the warnings", "", n.warnings)
	}) {
		n.t.FailNow()
	}
}

func (n node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) sh(script string, args ...string) string {
	n.t.Helper()
	output, err := n.Sh(n.t.Context(), script, args...)
	n.must(err)
	return output
}

func get[T any](n node, route string) T {
	n.t.Helper()
	value, err := site.Get[T](n.t.Context(), n.Machine, route)
	n.must(err)
	return value
}

func (n node) await(what, want string, read func() string) {
	n.t.Helper()
	n.must(site.Await(n.t.Context(), func() error {
		if got := read(); got != want {
			return fmt.Errorf("%s: got %q, want %q", what, got, want)
		}
		return nil
	}))
}

func (n node) awaitSaying(want, script string, args ...string) {
	n.t.Helper()
	n.await(script, want, func() string {
		if got := n.sh("exec 2>&1; "+script, args...); !strings.Contains(got, want) {
			return got
		}
		return want
	})
}

func (n node) expectContains(text string, parts ...string) {
	n.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			n.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// warnings leaves out those that every container has.
func (n node) warnings() string {
	warnings := get[wire.NodeDetail](n, wire.NodePath).Warnings
	return strings.Join(slices.DeleteFunc(warnings, func(w string) bool { return strings.Contains(w, "cgroup controllers") }), "\n")
}

func (n node) story(job string) string {
	notes, err := n.Notes(n.t.Context())
	n.must(err)
	var story []string
	for _, note := range notes {
		if note.Job == job {
			story = append(story, note.What)
		}
	}
	return strings.Join(story, " ")
}

func (n node) awaitStory(job, want string) {
	n.t.Helper()
	n.await("the story of "+job, want, func() string { return n.story(job) })
}

func (n node) awaitOutcome(job, want string) {
	n.t.Helper()
	n.await("the outcome of "+job, want, func() string { return get[wire.JobDetail](n, wire.JobPath+job).Outcome })
}

// alloc returns a job's latest allocation.
func (n node) alloc(job string) wire.AllocationStub {
	return slices.MaxFunc(get[[]wire.AllocationStub](n, "/v1/job/"+job+"/allocations"),
		func(a, b wire.AllocationStub) int { return int(a.CreateIndex) - int(b.CreateIndex) })
}

func (n node) submit(job site.Job) {
	n.t.Helper()
	reply, err := n.Submit(n.t.Context(), job)
	if n.must(err); reply.Status != http.StatusOK {
		n.t.Fatalf("job %s was refused: %+v", job.ID, reply)
	}
}

func (n node) launch(jobs ...site.Job) {
	n.t.Helper()
	for _, job := range jobs {
		n.submit(job)
	}
	for _, job := range jobs {
		n.awaitStory(job.ID, "start")
		n.await("the status of "+job.ID, "running", func() string { return n.alloc(job.ID).ClientStatus })
	}
}

// stop stops a job as a user would, and returns what the command said.
func (n node) stop(job string, flags ...string) (said string) {
	n.t.Helper()
	n.Order(func(number int) promises.Fact { return promises.Stopped{Order: number, Job: job} }, func() promises.Answer {
		said = n.sh(`holdfast job stop -timeout 100s "$@" 2>&1`, append(flags, job)...)
		return promises.Acknowledged
	})
	return said
}

// gated is a batch job that does its work, and ends, when it is released.
func (n node) gated(id, work string) site.Job {
	n.sh(`mkfifo "/run/$1.gate"`, id)
	return site.Job{ID: id, Batch: true, Body: fmt.Sprintf("read -r line </run/%s.gate; %s\nleave 0", id, work)}
}

func (n node) release(id string) { n.sh(`echo >"/run/$1.gate"`, id) }

func (n node) pidOf(unit string) string {
	return n.sh(`systemctl show --value --property=MainPID "$1"`, unit)
}

func (n node) killAgent() {
	old := n.pidOf("holdfast")
	n.Observe(promises.Began{Fault: promises.AgentDown})
	n.sh(`kill -KILL "$1"; while [ -e "/proc/$1" ]; do sleep 0.01; done`, old)
	n.awaitSaying("steady", "holdfast job status || true")
	n.Observe(promises.Ended{Fault: promises.AgentDown})
}

// fault is something wrong with the machine.
type fault struct {
	begin, end func()
	// cause is what new work must be refused or kept waiting with. If it is empty, new work must run.
	cause string
	// either is set if new work may also run.
	either bool
}

// withstand is what every fault must leave working: an exit is seen, a stop is carried out, new work
// is told why it cannot run, and it then runs unaided and with no attempt spent.
func (n node) withstand(name string, f fault) {
	victim, work, late := site.Job{ID: name + "-victim"}, n.gated(name+"-work", ""), site.Job{ID: name + "-late", Batch: true, Body: site.AtOnce}
	n.launch(victim, work)
	f.begin()
	n.release(work.ID)
	n.awaitOutcome(work.ID, "succeeded")
	n.stop(victim.ID)
	n.awaitStory(victim.ID, "start signal exit")

	reply, err := n.Submit(n.t.Context(), late)
	n.must(err)
	switch {
	case f.either:
	case f.cause == "":
		n.awaitOutcome(late.ID, "succeeded")
	case reply.Status != http.StatusOK:
		n.expectContains(reply.Body, f.cause)
	default:
		n.awaitSaying(f.cause, `holdfast why "$1"`, late.ID)
	}
	f.end()
	if reply.Status != http.StatusOK {
		n.await("the warnings", "", n.warnings)
		n.submit(late)
	}
	n.awaitOutcome(late.ID, "succeeded")
	n.awaitStory(late.ID, "start exit")
	n.awaitStory(work.ID, "start exit")
}
