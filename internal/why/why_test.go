package why

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/cgroup"
	"holdfast/internal/jobspec"
	"holdfast/internal/keeper"
	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/paths"
	"holdfast/internal/proc"
)

const (
	allocID = "12345678-0000-4000-8000-000000000001"
	scope   = "holdfast-web-12345678-server-1.scope"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// scene is a job with one running task, on a machine that was booted at noon.
type scene struct {
	World
	job   *Job
	alloc *Alloc
	task  *lifecycle.Task
	stop  *keeper.Stop
}

func (s *scene) Processes(*lifecycle.Run) ([]int, error)       { return []int{41, 40}, nil }
func (s *scene) Stop(*lifecycle.Run) (*keeper.Stop, time.Time) { return s.stop, noon }
func (s *scene) Scopes() ([]string, error)                     { return []string{scope, "holdfast-lost.scope"}, nil }

func (s *scene) CgroupOf(pid int) (string, bool) {
	path, alive := map[int]string{
		40: "/holdfast.slice/" + scope, 41: "/holdfast.slice/" + scope + "/own", 50: "/holdfast.slice/holdfast-lost.scope",
		60: "/system.slice/holdfast-keeper.service", 12: "/system.slice/ssh.service",
	}[pid]
	return path, alive
}

func newScene(t *testing.T, inJob string) *scene {
	t.Helper()
	file, err := jobspec.Parse("web", fmt.Appendf(nil, `job "web" {
  %s
  group "app" {
    task "server" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}`, inJob), jobspec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	jobspec.Normalize(file.Job)
	spec := model.NewSpec(file.Job)
	s := &scene{job: &Job{Job: model.NewJob(spec, "first", noon).WithAct(model.Act{Verb: model.VerbRun, By: "uid 7", At: noon}), Spec: spec, Progress: &model.Progress{}}}
	s.task = &lifecycle.Task{
		Name: "server", Phase: lifecycle.Running, Run: &lifecycle.Run{Scope: scope, Main: proc.Identity{PID: 40}, Cgroup: cgroup.Group{Path: "/holdfast.slice/" + scope}},
		Events: []lifecycle.Event{{Type: api.TaskStarted, Message: "started as PID 30 in holdfast-earlier.scope"}},
	}
	s.alloc = &Alloc{
		Alloc: &model.Alloc{ID: allocID, Job: spec.Key(), Incarnation: "first", Group: "app", Created: noon},
		Spec:  spec, State: &lifecycle.Group{Tasks: []*lifecycle.Task{s.task}},
	}
	s.World = World{Now: noon, Instance: paths.System("holdfast"), Machine: s, Jobs: map[model.JobKey]*Job{spec.Key(): s.job}, Allocs: []*Alloc{s.alloc}}
	return s
}

func (s *scene) idle(phase lifecycle.Phase, reason string) {
	s.task.Phase, s.task.Reason, s.task.Run = phase, reason, nil
}

func (s *scene) end(outcome lifecycle.Outcome) {
	s.idle(lifecycle.Dead, "")
	s.alloc.State.End = &lifecycle.End{Outcome: outcome, Reason: "it exited", At: noon}
}

func (s *scene) stopping(progress keeper.Stop) {
	order := lifecycle.Order{Outcome: lifecycle.Stopped, Reason: "job stopped by uid 7"}
	progress.Signal, progress.Timeout = syscall.SIGINT, 5*time.Second
	s.job.Stop, s.task.Run.Stop, s.stop = &order, &lifecycle.RunStop{Order: order, Schedule: progress.StopOrder}, &progress
}

func (s *scene) deploying(group model.DeployedGroup) {
	s.job.Progress.Deployments = []model.Deployment{{ID: "d", Status: "running", Groups: map[string]model.DeployedGroup{"app": group}}}
}

func TestEachSituationSaysWhatItWaitsForAndUntilWhen(t *testing.T) {
	const batch = `type = "batch"`
	later := noon.Add(time.Minute)
	until := func(clock string) string { return `","Until":"2026-01-02T` + clock + `Z"` }
	for name, situation := range map[string]struct {
		inJob   string
		arrange func(*scene)
		want    []string
	}{
		"running": {"", func(*scene) {}, []string{"run ordered by uid 7", "1 task running; 2 processes", "2 processes in " + scope + ": PID 40 41"}},
		"unplaced": {"", func(s *scene) {
			s.Allocs, s.job.Progress.Pending = nil, map[string]model.Unplaced{"app": {Count: 1, Reason: "no memory"}}
		}, []string{"(1 unplaced): no memory"}},
		"blocked":          {"", func(s *scene) { s.idle(lifecycle.Waiting, "waiting for port 80") }, []string{`"For":"port 80"`}},
		"back-off":         {"", func(s *scene) { s.idle(lifecycle.Restarting, ""); s.task.NextTry = later }, []string{"restart delay" + until("12:01:00")}},
		"reschedule delay": {"", func(s *scene) { s.end(lifecycle.Failed) }, []string{"(attempts are unlimited)" + until("12:00:30")}},
		"given up": {batch, func(s *scene) {
			s.end(lifecycle.Failed)
			s.alloc.Reschedules = []model.Reschedule{{At: noon}}
		}, []string{"given up on (1 of 1 reschedule attempts used)"}},
		"replacing": {"", func(s *scene) {
			failed := &lifecycle.Group{End: &lifecycle.End{Outcome: lifecycle.Failed, Reason: "out of memory"}}
			s.alloc.Previous, s.Allocs = "old", append(s.Allocs, &Alloc{Alloc: &model.Alloc{ID: "old", Job: s.alloc.Job}, State: failed})
		}, []string{"in place of old", "allocation old failed: out of memory"}},
		"shutdown delay": {"", func(s *scene) { s.stopping(keeper.Stop{SignalAt: 3 * time.Second}) }, []string{"before SIGINT" + until("12:00:03"), `"KillAt":"2026-01-02T12:00:08Z"`}},
		"behind a leader": {"", func(s *scene) {
			s.stopping(keeper.Stop{StopOrder: keeper.StopOrder{After: []string{"lead"}}})
			s.alloc.State.Tasks = append(s.alloc.State.Tasks, &lifecycle.Task{Name: "leader", Phase: lifecycle.Running, Run: &lifecycle.Run{ID: "lead"}})
		}, []string{"the tasks before it to end (leader)"}},
		"purged": {"", func(s *scene) {
			s.stopping(keeper.Stop{SignalAt: time.Second, SignalSent: noon, KillAt: 6 * time.Second})
			s.job.Purged = true
		}, []string{"purged, and forgotten once", "1 allocation to end", "or else SIGKILL" + until("12:00:06")}},
		"draining": {batch, func(s *scene) { s.alloc.Hold = &lifecycle.Hold{Reason: "drained", Since: noon, BatchGrace: time.Hour} }, []string{"deadline" + until("13:00:00")}},
		"drained": {"", func(s *scene) {
			s.idle(lifecycle.Waiting, "interrupted")
			s.alloc.State.Parked, s.alloc.Ineligible = "drained", "it is ineligible"
		}, []string{"its node: it is ineligible"}},
		"awaiting health": {"", func(s *scene) {
			s.deploying(model.DeployedGroup{Total: 1, RequireProgressBy: later})
			s.alloc.Deployment, s.alloc.State.Health = "d", lifecycle.Health{Deployment: "d", Since: noon, Reason: "a check fails"}
		}, []string{"healthy (0 of 1 are)" + until("12:01:00"), "a check fails" + until("12:05:00")}},
		"awaiting promotion": {"", func(s *scene) { s.deploying(model.DeployedGroup{Total: 2, Canaries: 1, Healthy: 1}) }, []string{"holdfast job promote web"}},
		"periodic":           {batch + "\nperiodic { crons = [\"@daily\"] }", func(s *scene) { s.Allocs, s.job.Progress.NextLaunch = nil, later }, []string{"its next launch" + until("12:01:00")}},
		"finished": {batch, func(s *scene) {
			s.end(lifecycle.Succeeded)
			s.job.Progress.Outcome = lifecycle.Succeeded
		}, []string{"version 0 has succeeded", "nothing more: it has finished"}},
		"ended with the agent down": {"", func(s *scene) {
			s.Jobs, s.AgentDown = nil, true
			s.idle(lifecycle.Waiting, "")
		}, []string{"the agent, to start it"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, situation.inJob)
			situation.arrange(s)
			explanation, err := s.Explain("*", "web")
			got, encodingErr := json.Marshal(explanation)
			if err = errors.Join(err, encodingErr); err != nil {
				t.Fatal(err)
			}
			for _, want := range situation.want {
				if !strings.Contains(string(got), want) {
					t.Errorf("%s\nlacks %s", got, want)
				}
			}
		})
	}
}

func TestTargets(t *testing.T) {
	s := newScene(t, "")
	other := model.JobKey{Namespace: "default", ID: "wet"}
	s.Jobs[other] = s.job
	for target, want := range map[string]string{
		"web":                    `job "web"`,
		"we":                     "it has several matches",
		"12345678":               "allocation 12345678",
		"123":                    "allocation 12345678",
		"40":                     `PID 40 is the main process of task "server"`,
		"41":                     `PID 41 is a process of task "server"`,
		"30":                     `PID 30 has ended. It was task "server"`,
		"50":                     "PID 50 is in holdfast-lost.scope, which has no record",
		"60":                     "PID 60 is no task",
		"12":                     "PID 12 is not holdfast's",
		"99":                     "nothing matches: no process has that PID",
		scope:                    scope + ` is task "server"`,
		"holdfast-lost":          "processes run in holdfast-lost.scope",
		"holdfast-earlier.scope": "holdfast-earlier.scope has ended",
		"db":                     "nothing matches",
	} {
		explanation, err := s.Explain("*", target)
		got := explanation.Subject
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
	if _, err := s.Explain("prod", "web"); !errors.Is(err, ErrNoMatch) {
		t.Errorf("in another namespace: %v", err)
	}
}
