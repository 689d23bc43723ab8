package model

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Deployment is the rolling out of one version of a service job.
type Deployment struct {
	ID         string
	JobVersion uint64
	// Status is one of Nomad's: running, successful, failed or cancelled.
	Status, Description string
	Created, Updated    time.Time
	Groups              map[string]DeployedGroup
	// FailedBy is set when an operator has marked it as failed.
	FailedBy string `json:",omitempty"`
	// Acts holds operators' promotions and their marking it as failed.
	Acts []Act `json:",omitempty"`
	// RevertedTo is the version that its failure brought back.
	RevertedTo *uint64 `json:",omitempty"`
}

// DeployedGroup is a deployment's progress in one group.
type DeployedGroup struct {
	Total, Canaries                   int
	Promoted, AutoPromote, AutoRevert bool
	ProgressDeadline                  time.Duration
	RequireProgressBy                 time.Time `json:",omitzero"`
	Placed, Healthy, Unhealthy        int
	CanaryIDs                         []string `json:",omitempty"`
}

// Active reports whether the deployment is under way. d may be nil.
func (d *Deployment) Active() bool { return d != nil && d.Status == api.DeploymentStatusRunning }

// AwaitsPromotion reports whether the group's old allocations stay until its canaries are promoted.
func (g DeployedGroup) AwaitsPromotion() bool { return g.Canaries > 0 && !g.Promoted }

// Promote returns the group with its canaries promoted.
func (g DeployedGroup) Promote(now time.Time) DeployedGroup {
	if g.Promoted = true; g.ProgressDeadline > 0 {
		g.RequireProgressBy = now.Add(g.ProgressDeadline)
	}
	return g
}

// LatestDeployment returns the newest deployment, or nil. p may be nil.
func (p *Progress) LatestDeployment() *Deployment {
	if p == nil || len(p.Deployments) == 0 {
		return nil
	}
	return &p.Deployments[len(p.Deployments)-1]
}

// EditDeployment unshares the deployments from the stored record, and returns the newest, or nil.
func (p *Progress) EditDeployment() *Deployment {
	p.Deployments = slices.Clone(p.Deployments)
	latest := p.LatestDeployment()
	if latest != nil {
		latest.Groups = maps.Clone(latest.Groups)
	}
	return latest
}

// AddDeployment appends a deployment, and drops the oldest if there are too many.
func (p *Progress) AddDeployment(deployment Deployment) *Deployment {
	p.Deployments = append(p.Deployments[max(0, len(p.Deployments)-maxVersions+1):], deployment)
	return p.LatestDeployment()
}
