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
	lines := s.Job.Periodic.Specs
	if line := s.Job.Periodic.Spec; line != nil && *line != "" {
		lines = []string{*line}
	}
	// One at a time: given several, Next lets a line that has no time left hide the others.
	var first time.Time
	for _, line := range lines {
		one := api.PeriodicConfig{SpecType: new(api.PeriodicSpecCron), Spec: &line}
		next, _ := one.Next(after.In(zone)) // the lines were checked too
		if !next.IsZero() && (first.IsZero() || next.Before(first)) {
			first = next
		}
	}
	return first.UTC()
}

// NewJob returns the record of a job that is submitted for the first time.
func NewJob(spec *Spec, incarnation string, now time.Time) *Job {
	job := &Job{Key: spec.Key(), Incarnation: incarnation, Parent: *spec.Job.ParentID}
	return job.WithVersion(spec.ID, now, nil)
}
