package jobspec

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func TestNormalizeFillsInDefaults(t *testing.T) {
	job := &api.Job{
		ID: new("web"), Name: new(""), Namespace: new(""), Region: new(""), Priority: new(0), Datacenters: []string{},
		TaskGroups: []*api.TaskGroup{nil, {Tasks: []*api.Task{{}}}},
	}
	Normalize(job)
	group := job.TaskGroups[0]
	assertEqual(t,
		[]any{*job.Name, *job.Type, *job.Namespace, *job.Region, *job.NodePool, *job.Priority, job.Datacenters, *group.Count},
		[]any{"web", "service", "default", "global", "default", 50, []string{"*"}, 1})
	assertEqual(t, group.Update, api.DefaultUpdateStrategy())
	assertEqual(t, *group.Tasks[0].KillTimeout, 5*time.Second)
	assertEqual(t, *group.Tasks[0].RestartPolicy.Attempts, 2)
}

func TestNormalizeIsIdempotent(t *testing.T) {
	for _, file := range []*File{
		mustParse(t, richJob, Options{}),
		jobParts{job: "type = \"batch\"\nperiodic { cron = \"@daily\" }"}.parse(t),
		jobParts{job: `type = "system"`}.parse(t),
	} {
		Normalize(file.Job)
		again, err := copyViaJSON(file.Job)
		if err != nil {
			t.Fatal(err)
		}
		Normalize(again)
		assertEqual(t, again, file.Job)
	}
}

func TestNormalizeMakesEqualJobsAlike(t *testing.T) {
	normalized := func(task *api.Task) *api.Job {
		job := &api.Job{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{task}}}}
		Normalize(job)
		return job
	}
	assertEqual(t,
		normalized(&api.Task{Env: map[string]string{}, Services: []*api.Service{}, Config: map[string]any{"n": 1, "args": []string{}, "x": nil}}),
		normalized(&api.Task{Config: map[string]any{"n": 1.0}}))
}
