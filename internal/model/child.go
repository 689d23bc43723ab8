package model

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Child returns a parent's job under a new ID, for the caller to complete and pass to NewSpec.
func (s *Spec) Child(id string) *api.Job {
	child := s.Copy()
	child.ID, child.Name, child.ParentID = &id, &id, s.Job.ID
	return child
}

// PeriodicChild returns the job that a periodic one makes for that time.
func (s *Spec) PeriodicChild(at time.Time) *Spec {
	child := s.Child(fmt.Sprintf("%s/periodic-%d", *s.Job.ID, at.Unix()))
	child.Periodic = nil
	return NewSpec(child)
}

// Launches reports whether the job makes children by the clock.
func (s *Spec) Launches() bool {
	return s.Job.IsPeriodic() && *s.Job.Periodic.Enabled && !s.Job.IsParameterized()
}

// NextLaunch returns the first time after that one at which the job is due, or zero if there is none.
func (s *Spec) NextLaunch(after time.Time) time.Time {
	if !s.Launches() {
		return time.Time{}
	}
	zone, err := s.Job.Periodic.GetLocation()
	if err != nil { // it was checked at submission
		return time.Time{}
	}
	next, _ := s.Job.Periodic.Next(after.In(zone)) // as were the cron lines
	return next.UTC()
}

// NewJob returns the record of a job that is submitted for the first time.
func NewJob(spec *Spec, incarnation string, now time.Time) *Job {
	job := &Job{Key: spec.Key(), Incarnation: incarnation, Parent: *spec.Job.ParentID}
	return job.WithVersion(spec.ID, now, nil)
}
