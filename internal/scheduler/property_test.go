package scheduler_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/state"
	"holdfast/internal/store"
)

// fuzz is a cluster with two jobs that compete for ports and memory.
type fuzz struct {
	*cluster
	t    *rapid.T
	jobs [2]job
	// succeeded holds the batch work that must not be placed again, by job.
	succeeded map[model.JobKey][]success
	seen      map[string]bool
}

type success struct {
	alloc *model.Alloc
	spec  *model.Spec
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// try stores an order, unless that is refused.
func (f *fuzz) try(update state.Update, err error) {
	if _, refused := errors.AsType[orders.Refusal](err); !refused && !errors.Is(err, orders.ErrNoJob) {
		f.Apply(update, err)
	}
}

func (f *fuzz) submit(j *job) {
	switch pick(f.t, "change", "release", "count", "setting", "policy", "nothing") {
	case "release":
		j.Release = pick(f.t, "release", 1, 2, 0)
	case "count":
		if j.Type != "system" {
			j.Count = pick(f.t, "count", 3, 2, 1, 4)
		}
	case "setting":
		j.InTask = pick(f.t, "setting", `kill_timeout = "9s"`, "", "resources { memory = 900 }")
	case "policy":
		j.InGroup = f.anyPolicy(j.Type)
	}
	f.try(orders.Register(f.View(), j.Spec(f.t), f.Origin()))
}

func (f *fuzz) anyPolicy(kind string) string {
	text := pick(f.t, "ports", "", dynamicPort, staticPort) + pick(f.t, "reschedule", "", noReschedule)
	if kind == "service" {
		text += block("update", pick(f.t, "max_parallel", "max_parallel = 1", "max_parallel = 2", "max_parallel = 0"),
			pick(f.t, "canaries", "", "canary = 1", "canary = 2\nauto_promote = true"), pick(f.t, "revert", "", "auto_revert = true"))
	}
	return text
}

func (f *fuzz) order(j job) {
	view, key, origin := f.View(), j.Key(), f.Origin()
	var deploymentID string
	if job := view.Job(key); job != nil && len(view.Deployments(job)) > 0 {
		deploymentID = view.Progress[key].Value.LatestDeployment().ID
	}
	switch order := pick(f.t, "order", "promote", "alloc stop", "fail", "start", "revert", "stop", "purge", "eligibility"); {
	case order == "promote" && deploymentID != "":
		f.try(orders.Promote(view, deploymentID, nil, origin))
	case order == "fail" && deploymentID != "":
		f.try(orders.Fail(view, deploymentID, origin))
	case order == "alloc stop" && len(f.Live(j)) > 0:
		f.try(orders.StopAlloc(view, f.Live(j)[rapid.IntRange(0, len(f.Live(j))-1).Draw(f.t, "alloc")].ID, false, origin))
	case order == "start":
		f.try(orders.Start(view, key, origin))
	case order == "revert":
		f.try(orders.Revert(view, key, rapid.Uint64Range(0, 3).Draw(f.t, "version"), nil, origin))
	case order == "stop", order == "purge":
		f.try(orders.Stop(view, key, order == "purge", false, origin))
	case order == "eligibility":
		f.try(orders.SetEligible(view, node("a").ID, rapid.Bool().Draw(f.t, "eligible"), origin))
	}
}

func (f *fuzz) report(j job) {
	for _, alloc := range f.View().AllocsOf(j.Key()) {
		if f.Group(alloc).End != nil {
			continue
		}
		switch spec := f.View().SpecOf(alloc); pick(f.t, "news", "good", "good", "good", "none", "failed", "unhealthy") {
		case "good":
			if !spec.Batch() {
				f.ReportVerdict(alloc, lifecycle.Healthy)
				continue
			}
			f.ReportEnd(alloc, lifecycle.Succeeded)
			if alloc.Stop == nil || alloc.Stop.Outcome == lifecycle.Interrupted {
				f.succeeded[alloc.Job] = append(f.succeeded[alloc.Job], success{alloc, spec})
			}
		case "failed":
			f.ReportEnd(alloc, lifecycle.Failed)
		case "unhealthy":
			f.ReportVerdict(alloc, lifecycle.Unhealthy)
		}
	}
}

// plan makes one pass. In a rough one, an order may get in first, and each plan may be cut off at any step.
func (f *fuzz) plan(rough bool) {
	plans := f.Plans()
	if rough && rapid.Bool().Draw(f.t, "overtaken") {
		f.order(f.jobs[0])
		f.check()
	}
	serving := map[model.JobKey][]*model.Alloc{}
	for _, j := range f.jobs {
		serving[j.Key()] = slices.DeleteFunc(f.Live(j), func(a *model.Alloc) bool {
			return a.Canary || f.View().Statuses[a.ID].Value.Health(a).Verdict == lifecycle.Unhealthy
		})
	}
	for _, plan := range plans {
		if rough {
			plan.Update.Steps = plan.Update.Steps[:rapid.IntRange(0, len(plan.Update.Steps)).Draw(f.t, "steps stored")]
		}
		if _, err := f.State.Apply(f.t.Context(), plan.Update); !errors.Is(err, store.ErrConflict) {
			schedulertest.Must(f.t, err)
		}
		f.check()
	}
	for _, j := range f.jobs {
		f.checkMaxParallel(j, serving[j.Key()])
	}
}

// checkMaxParallel holds a pass that has replaced a serving copy to the limit on those not yet healthy.
func (f *fuzz) checkMaxParallel(j job, served []*model.Alloc) {
	view, replaced, unproven := f.View(), false, 0
	for _, alloc := range f.Live(j) {
		if alloc.Deployment == "" || alloc.JobVersion != view.Jobs[j.Key()].Value.Current().Number {
			continue
		}
		replaced = replaced || slices.ContainsFunc(served, func(old *model.Alloc) bool { return !alloc.Canary && old.ID == alloc.Previous })
		// The successor of an unhealthy copy does not wait for a turn.
		if previous := view.Allocs[alloc.Previous].Value; view.Statuses[alloc.ID].Value.Health(alloc).Verdict != lifecycle.Healthy &&
			(previous == nil || view.Statuses[previous.ID].Value.Health(previous).Verdict != lifecycle.Unhealthy) {
			unproven++
		}
	}
	if !replaced {
		return
	}
	if limit := *view.CurrentSpec(view.Jobs[j.Key()].Value).Job.TaskGroups[0].Update.MaxParallel; unproven > limit {
		f.t.Fatalf("%d copies of %s are not yet healthy, and max_parallel is %d", unproven, j.ID, limit)
	}
}

// check tests what must hold after every write.
func (f *fuzz) check() {
	view, taken, memory := f.View(), map[string]bool{}, map[string]int{}
	take := func(format string, args ...any) {
		if what := fmt.Sprintf(format, args...); taken[what] {
			f.t.Fatalf("%s is held twice", what)
		} else {
			taken[what] = true
		}
	}
	f.forgetSuccessesAskedForAgain()
	for id, row := range view.Allocs {
		alloc := row.Value
		if view.Jobs[alloc.Job].Value == nil || view.SpecOf(alloc) == nil {
			f.t.Fatalf("%s lacks its job or its spec", alloc.Name())
		}
		if !f.seen[id] && slices.ContainsFunc(f.succeeded[alloc.Job], func(s success) bool { return s.alloc.Index == alloc.Index }) {
			f.t.Fatalf("%s is placed again after its success", alloc.Name())
		}
		if f.seen[id] = true; alloc.Stop != nil || view.Statuses[id].Value.End() != nil {
			continue
		}
		take("place %s of %s (canary: %t)", alloc.Place(), alloc.Job, alloc.Canary)
		for _, port := range alloc.Ports {
			take("port %d on %s", port.Number, alloc.Node)
		}
		memory[alloc.Node] += *view.SpecOf(alloc).Job.TaskGroups[0].Tasks[0].Resources.MemoryMB
		if memory[alloc.Node] > view.Nodes[alloc.Node].Value.MemoryMB {
			f.t.Fatalf("node %s is given more memory than it has", alloc.Node)
		}
	}
	for key, row := range view.Jobs {
		for _, version := range row.Value.Versions {
			if view.Specs[key][version.Spec] == nil && !row.Value.Purged {
				f.t.Fatalf("version %d of %s lacks its spec", version.Number, key)
			}
		}
	}
}

// A new round or other tasks ask for the work again, and so does a count that drops the place and brings it back.
func (f *fuzz) forgetSuccessesAskedForAgain() {
	for key, successes := range f.succeeded {
		job := f.View().Job(key)
		f.succeeded[key] = slices.DeleteFunc(successes, func(s success) bool {
			if job == nil || !job.InRound(s.alloc) {
				return true
			}
			spec := f.View().CurrentSpec(job)
			return !spec.SameProcesses(s.spec, "g") || s.alloc.Index >= *spec.Job.TaskGroups[0].Count
		})
	}
}

func (f *fuzz) step() {
	j := &f.jobs[pick(f.t, "job", 0, 0, 1)]
	switch pick(f.t, "step", "report", "submit", "report", "order", "obey", "collect", "tick") {
	case "report":
		f.report(*j)
	case "submit":
		f.submit(j)
	case "order":
		f.order(*j)
	case "obey":
		f.Obey()
	case "collect":
		f.Apply(scheduler.FindGarbage(f.View(), scheduler.Retention{Nothing: true}, f.Now).Update, nil)
	case "tick":
		f.Now = f.Now.Add(pick(f.t, "span", time.Minute, time.Hour))
	}
	f.check()
	if pass := pick(f.t, "pass", "whole", "whole", "rough", "none"); pass != "none" {
		f.plan(pass == "rough")
	}
}

func TestPlansAreSoundWhateverIsOrderedAndReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := &fuzz{cluster: schedulertest.New(t), t: t, succeeded: map[model.JobKey][]success{}, seen: map[string]bool{}}
		for _, name := range []string{"a", "b"}[:pick(t, "nodes", 1, 2)] {
			machine := node(name)
			machine.MaxPort = machine.MinPort + 5
			f.Write(state.PutNode(machine))
		}
		for i, id := range []string{"first", "second"} {
			f.jobs[i] = job{ID: id, Type: pick(t, "type", "service", "batch", "system")}
			if f.jobs[i].InGroup = f.anyPolicy(f.jobs[i].Type); f.jobs[i].Type != "system" {
				f.jobs[i].Count = 3
			}
			f.Run(f.jobs[i])
			f.check()
		}
		for range rapid.IntRange(20, 50).Draw(t, "steps") {
			f.step()
		}
		f.Settle()
		f.check()

		for _, j := range f.jobs {
			f.try(orders.Stop(f.View(), j.Key(), true, false, f.Origin()))
		}
		f.Settle()
		f.CollectGarbage()
		view := f.View()
		equal(t, "records after a purge", len(view.Jobs)+len(view.Progress)+len(view.Specs)+len(view.Allocs)+len(view.Statuses), 0)
	})
}
