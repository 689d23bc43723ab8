package scheduler

import (
	"math"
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
	// frozen is set while old allocations must keep their version: before promotion, and after a failed deployment.
	frozen bool
	// turns is how many more running allocations may be replaced now.
	turns int
	// refusal is why the last placement failed. The group's other empty places would fare no better.
	refusal string
}

// place is one wanted copy of a group.
type place struct {
	key    string
	index  int
	canary bool
	// host is set if the place is bound to a node.
	host *host
	// holder is the latest allocation in the place, or nil.
	holder *model.Alloc
}

// survey lists the group's places, and marks their holders as wanted.
func (j *jobPlan) survey(group *api.TaskGroup) *groupPlan {
	g := &groupPlan{jobPlan: j, group: group, name: *group.Name, turns: math.MaxInt}
	if j.spec.PerNode() {
		g.surveyNodes()
	} else {
		g.addPlaces(*group.Count, false)
	}
	if d := j.deployment; d != nil {
		if progress, deployed := d.Groups[g.name]; deployed {
			g.frozen, g.turns = !d.Active() || progress.AwaitsPromotion(), *group.Update.MaxParallel
			if d.Active() && progress.AwaitsPromotion() {
				g.addPlaces(progress.Canaries, true)
			}
		}
	}

	holders, canaries := g.holders()
	for i := range g.places {
		p := &g.places[i]
		if p.holder = holders[p.key]; p.canary {
			p.holder = canaries[p.key]
		}
		if p.holder == nil {
			continue
		}
		j.wanted[p.holder.ID] = true
		// One that has failed still counts, or a bad version would go on to take down every old copy.
		if j.deployment != nil && p.holder.Deployment == j.deployment.ID && (g.health(p.holder) != lifecycle.Healthy || !g.live(p.holder)) {
			g.turns--
		}
	}
	return g
}

func (g *groupPlan) addPlaces(count int, canary bool) {
	for index := range count {
		g.places = append(g.places, place{key: strconv.Itoa(index), index: index, canary: canary})
	}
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

// holders finds the latest allocation in each place, and turns promoted canaries into holders.
func (g *groupPlan) holders() (holders, canaries map[string]*model.Alloc) {
	holders, canaries = map[string]*model.Alloc{}, map[string]*model.Alloc{}
	var promoted []*model.Alloc
	for _, alloc := range g.allocs {
		switch {
		case alloc.Group != g.name || !g.job.InRound(alloc):
		case !alloc.Canary:
			holders[alloc.Place()] = alloc
		case alloc.Stop == nil && g.isPromoted(alloc):
			promoted = append(promoted, alloc)
		case g.upToDate(alloc.Spec, g.name) && (alloc.Stop == nil || g.deployment != nil && alloc.Deployment == g.deployment.ID):
			canaries[alloc.Place()] = alloc
		}
	}
	for _, alloc := range promoted {
		// The old copy may have been replaced since the canary was placed.
		g.serial++
		holder := g.edit(alloc)
		holder.Canary, holder.Serial = false, g.serial
		holders[alloc.Place()] = holder
	}
	return holders, canaries
}

func (g *groupPlan) isPromoted(canary *model.Alloc) bool {
	return slices.ContainsFunc(g.progress.Deployments, func(d model.Deployment) bool { return d.ID == canary.Deployment && d.Groups[g.name].Promoted })
}

// fill takes the next step in each place.
func (g *groupPlan) fill() {
	remembered := g.rememberedResults()
	for _, p := range g.places {
		outcome, known := remembered[p.key]
		switch {
		case p.holder != nil && (!known || g.end(p.holder) == nil):
			outcome = g.tend(p)
		case known:
			g.tally(g.name).Ignore++
		case p.canary || !g.frozen || !g.deployment.Active():
			g.tally(g.name).Place++
			g.put(p, g.job.Current(), nil)
		}
		g.record(p, outcome)
	}
}
