package jobdiff

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
)

func sample() *api.Job {
	return &api.Job{ID: new("web"), TaskGroups: []*api.TaskGroup{{Name: new("app"), Count: new(1), Tasks: []*api.Task{
		{
			Name: "server", Env: map[string]string{"A": "1"}, Config: map[string]any{"args": []any{"x", 1e6}},
			Services: []*api.Service{{Name: "a", PortLabel: "http"}, {Name: "b"}},
		},
		{Name: "helper"},
	}}}}
}

// lines lists what differs, a line for each field and for each part that comes or goes.
func lines(job *api.JobDiff) (out []string) {
	var walk func(path string, object api.ObjectDiff)
	walk = func(path string, object api.ObjectDiff) {
		if path += object.Name; object.Type == Added || object.Type == Deleted {
			out = append(out, object.Type+" "+path)
		}
		for _, field := range object.Fields {
			out = append(out, fmt.Sprintf("%s %s.%s %s>%s", field.Type, path, field.Name, field.Old, field.New))
		}
		for _, inner := range object.Objects {
			walk(path+".", *inner)
		}
	}
	walk("", api.ObjectDiff{Type: job.Type, Name: job.ID, Fields: job.Fields, Objects: job.Objects})
	for _, group := range job.TaskGroups {
		walk("", api.ObjectDiff{Type: group.Type, Name: group.Name, Fields: group.Fields, Objects: group.Objects})
		for _, task := range group.Tasks {
			walk("", api.ObjectDiff{Type: task.Type, Name: task.Name, Fields: task.Fields, Objects: task.Objects})
		}
	}
	return out
}

func TestEdits(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*api.Job, *api.Task)
		want []string
	}{
		"fields of the server": {func(j *api.Job, _ *api.Task) { j.Version, j.Stop = new(uint64(3)), new(true) }, nil},
		"count":                {func(j *api.Job, _ *api.Task) { j.TaskGroups[0].Count = new(0) }, []string{"Edited app.Count 1>0"}},
		"duration":             {func(_ *api.Job, t *api.Task) { t.ShutdownDelay = time.Minute }, []string{"Edited server.ShutdownDelay 0s>1m0s"}},
		"map": {
			func(_ *api.Job, t *api.Task) { t.Env = map[string]string{"B": ""} },
			[]string{"Deleted server.Env[A] 1>", "Added server.Env[B] >"},
		},
		"config": {
			func(_ *api.Job, t *api.Task) { t.Config["args"] = []any{"x", 2e6} },
			[]string{"Edited server.Config.args[1] 1000000>2000000"},
		},
		"named block": {
			func(_ *api.Job, t *api.Task) { t.Services = []*api.Service{{Name: "a", PortLabel: "tls"}} },
			[]string{"Deleted server.Service", "Deleted server.Service.Name b>", "None server.Service.Name a>a", "Edited server.Service.PortLabel http>tls"},
		},
		"order of blocks": {func(_ *api.Job, t *api.Task) { slices.Reverse(t.Services) }, []string{"Edited server.Service order 1, 2>2, 1"}},
		"order of tasks":  {func(j *api.Job, _ *api.Task) { slices.Reverse(j.TaskGroups[0].Tasks) }, []string{"Edited app.Task order 1, 2>2, 1"}},
		"renamed task":    {func(j *api.Job, _ *api.Task) { j.TaskGroups[0].Tasks[1].Name = "aide" }, []string{"Added aide", "Deleted helper"}},
	} {
		t.Run(name, func(t *testing.T) {
			next := sample()
			test.edit(next, next.TaskGroups[0].Tasks[0])
			diff := Diff(sample(), next)
			if problem := cmp.Diff(test.want, lines(diff)); problem != "" {
				t.Error(problem)
			}
			want := Edited
			if test.want == nil {
				want = None
			}
			if diff.Type != want || diff.TaskGroups[0].Type != want {
				t.Errorf("the job is %s and its group %s, want %s", diff.Type, diff.TaskGroups[0].Type, want)
			}
		})
	}
}

func TestAbsentJobs(t *testing.T) {
	for want, diff := range map[string]*api.JobDiff{Added: Diff(nil, sample()), Deleted: Diff(sample(), nil)} {
		if group := diff.TaskGroups[0]; diff.ID != "web" || diff.Type != want || group.Type != want || group.Tasks[1].Type != want {
			t.Errorf("want everything %s, got %q", want, lines(diff))
		}
	}
	if diff := Diff(nil, nil); diff.Type != None {
		t.Errorf("two absent jobs are %s", diff.Type)
	}
}
