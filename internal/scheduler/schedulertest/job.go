package schedulertest

import (
	"cmp"
	"fmt"

	"holdfast/internal/jobspec"
	"holdfast/internal/model"
)

// Job is a job with one group, "g", and one task. By default it is the service "web", with one copy.
type Job struct {
	ID, Type string
	Count    int
	// Release names the task's program, so a new one needs new processes.
	Release int
	// InJob, InGroup and InTask are further HCL for those blocks.
	InJob, InGroup, InTask string
}

// Key returns the job's key.
func (j Job) Key() model.JobKey { return model.JobKey{Namespace: "default", ID: cmp.Or(j.ID, "web")} }

// Spec parses and checks the job, as a submission does.
func (j Job) Spec(t T) *model.Spec {
	t.Helper()
	file, err := jobspec.Parse("job.hcl", fmt.Appendf(nil, `job %q {
  type = %q
  %s
  group "g" {
    count = %d
    %s
    task "t" {
      driver = "raw_exec"
      config { command = "/bin/release-%d" }
      %s
    }
  }
}`, j.Key().ID, cmp.Or(j.Type, "service"), j.InJob, cmp.Or(j.Count, 1), j.InGroup, j.Release, j.InTask), jobspec.Options{})
	Must(t, err)
	Must(t, file.Check().Err())
	jobspec.Normalize(file.Job)
	return model.NewSpec(file.Job)
}
