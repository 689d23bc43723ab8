package scheduler

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
)

// groupPlan is the part of a jobPlan for one group.
type groupPlan struct {
	*jobPlan
	group  *api.TaskGroup
	name   string
	places []place
	// refusal is why the last placement failed. The group's other places would fare no better.
	refusal string
}

// place is one wanted copy of a group.
type place struct {
	key   string
	index int
	// host is set if the place is bound to a node.
	host *host
	// holder is the latest allocation in the place, or nil.
	holder *model.Alloc
}

// survey lists the group's places, and marks their holders as wanted.
func (j *jobPlan) survey(group *api.TaskGroup) *groupPlan {
	g := &groupPlan{jobPlan: j, group: group, name: *group.Name}
	if j.spec.PerNode() {
		g.surveyNodes()
	} else {
		for index := range *group.Count {
			g.places = append(g.places, place{key: strconv.Itoa(index), index: index})
		}
	}
	holders := map[string]*model.Alloc{}
	for _, alloc := range j.allocs {
		if alloc.Group == g.name && alloc.Incarnation == j.job.Incarnation && alloc.Round == j.job.Round {
			holders[alloc.Place()] = alloc
		}
	}
	for i := range g.places {
		if holder := holders[g.places[i].key]; holder != nil {
			g.places[i].holder, j.wanted[holder.ID] = holder, true
		}
	}
	return g
}

func (g *groupPlan) surveyNodes() {
	if *g.group.Count == 0 {
		return
	}
	for _, h := range g.cluster.all() {
		if unsuitable(h.Node, g.spec.Job, g.group) == "" {
			g.places = append(g.places, place{key: h.ID, host: h})
		}
	}
	if len(g.places) == 0 {
		g.places = []place{{}} // one that cannot be filled, so that the job says why
	}
}

// fill takes the next step in each place.
func (g *groupPlan) fill() {
	remembered := g.rememberedResults()
	for _, p := range g.places {
		outcome, known := remembered[p.key]
		if p.holder != nil && (!known || g.end(p.holder) == nil) {
			outcome = g.tend(p)
		} else if !known {
			g.put(p, nil)
		}
		results := g.results[g.name]
		results.Spec = g.spec.ID
		switch outcome {
		case "":
			g.busy = true
			continue
		case lifecycle.Succeeded:
			results.Succeeded = append(results.Succeeded, p.key)
		default:
			results.Failed = append(results.Failed, p.key)
		}
		g.results[g.name] = results
	}
}

// rememberedResults gives the ends of places whose allocations may have been collected.
func (g *groupPlan) rememberedResults() map[string]lifecycle.Outcome {
	results, ok := g.progress.Results[g.name]
	if !ok || !g.upToDate(results.Spec, g.name) {
		return nil
	}
	outcomes := map[string]lifecycle.Outcome{}
	for _, key := range results.Succeeded {
		outcomes[key] = lifecycle.Succeeded
	}
	for _, key := range results.Failed {
		outcomes[key] = lifecycle.Failed
	}
	return outcomes
}

// tend looks after a place that has a holder. It returns the place's result, if that is final.
func (g *groupPlan) tend(p place) lifecycle.Outcome {
	holder := p.holder
	end, current := g.end(holder), g.upToDate(holder.Spec, g.name)
	switch {
	case g.live(holder) && current && g.suits(holder):
		if version := g.job.Current(); holder.JobVersion != version.Number {
			updated := g.edit(holder)
			updated.JobVersion, updated.Spec = version.Number, version.Spec
		}
	case g.live(holder):
		g.replace(p)
	case end == nil && g.spec.Batch() && current:
		// It may yet finish before the stop reaches it, and a success must not run again.
	case end != nil && current && end.WorkDone && g.spec.Batch():
		return end.Outcome
	case end != nil && current && end.Outcome.Charged():
		return g.reschedule(p, end)
	default:
		g.put(p, holder.Reschedules)
	}
	return ""
}

// suits reports whether the allocation's node still meets the job's constraints, which is
// asked only when the job has changed: a running task is not moved for a change in its node.
func (g *groupPlan) suits(alloc *model.Alloc) bool {
	node := g.view.Nodes[alloc.Node].Value
	return alloc.Spec == g.spec.ID || node == nil || unsuitable(node, g.spec.Job, g.group) == ""
}

// replace stops a live holder, but only if its successor has a place.
func (g *groupPlan) replace(p place) {
	spec := g.view.SpecOf(p.holder)
	g.cluster.all()
	g.cluster.count(p.holder, spec, -1)
	placed := g.put(p, nil)
	g.cluster.count(p.holder, spec, 1)
	if placed {
		g.stop(p.holder, lifecycle.Order{Outcome: lifecycle.Stopped, Reason: fmt.Sprintf("replaced by version %d of the job", g.job.Current().Number)})
	}
}

func (g *groupPlan) reschedule(p place, end *lifecycle.End) lifecycle.Outcome {
	budget := RescheduleBudget(g.group.ReschedulePolicy, p.holder, end, g.now)
	switch {
	case budget.At.IsZero():
		return lifecycle.Failed
	case g.now.Before(budget.At):
		g.wakeAt(budget.At)
	case g.put(p, budget.charged(p.holder, g.now)):
		g.stop(p.holder, lifecycle.Order{Outcome: lifecycle.Stopped, Reason: "rescheduled because it failed"})
	}
	return ""
}

// put places a new allocation, or notes why it cannot.
func (g *groupPlan) put(p place, reschedules []model.Reschedule) bool {
	version := g.job.Current()
	alloc := &model.Alloc{
		Job: g.job.Key, Incarnation: g.job.Incarnation, Round: g.job.Round, JobVersion: version.Number, Spec: version.Spec,
		Group: g.name, Index: p.index, PerNode: g.spec.PerNode(), Created: g.now,
	}
	if p.holder != nil {
		alloc.Previous = p.holder.ID
		if g.upToDate(p.holder.Spec, g.name) {
			alloc.Reschedules = slices.Clone(reschedules)
		}
	}
	candidates := g.cluster.all()
	if p.host != nil {
		candidates = []*host{p.host}
	}
	if g.refusal == "" || p.host != nil || p.holder != nil {
		g.refusal = g.cluster.place(alloc, g.spec, candidates)
	}
	if g.refusal != "" {
		if g.progress.Pending == nil {
			g.progress.Pending = map[string]model.Unplaced{}
		}
		g.progress.Pending[g.name] = model.Unplaced{Count: g.progress.Pending[g.name].Count + 1, Reason: g.refusal}
		g.WaitsForRoom = true
		return false
	}
	g.serial++
	alloc.ID, alloc.Serial = g.newID(), g.serial
	g.placed = append(g.placed, alloc)
	return true
}
