package lifecycle_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/jobspec"
	"holdfast/internal/lifecycle"
)

func TestPolicyIsReadFromAJob(t *testing.T) {
	file, err := jobspec.Parse("job.hcl", []byte(`job "j" {
  type = "batch"
  group "g" {
    shutdown_delay = "2s"
    reschedule { attempts = 0 }
    restart {
      attempts = 1
      interval = "1m"
      delay    = "3s"
      mode     = "delay"
    }
    task "app" {
      leader       = true
      kill_signal  = "SIGTERM"
      kill_timeout = "1h"
      resources { memory_max = 512 }
    }
    task "sweep" {
      lifecycle {
        hook    = "poststop"
        sidecar = true
      }
    }
  }
}`), jobspec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	jobspec.Normalize(file.Job)
	want := lifecycle.Policy{Batch: true, NoReschedule: true, ShutdownDelay: 2 * time.Second, Tasks: []lifecycle.TaskPolicy{
		{
			Name: "app", Leader: true, KillSignal: syscall.SIGTERM, KillTimeout: 30 * time.Second, MemoryLimitMB: 512,
			Restart: lifecycle.RestartPolicy{Attempts: 1, Interval: time.Minute, Delay: 3 * time.Second, KeepTrying: true},
		},
		{ // A poststop task must end: it is no sidecar, and does not keep trying.
			Name: "sweep", Role: lifecycle.Poststop, KillSignal: syscall.SIGINT, KillTimeout: 5 * time.Second, MemoryLimitMB: 300,
			Restart: lifecycle.RestartPolicy{Attempts: 1, Interval: time.Minute, Delay: 3 * time.Second},
		},
	}}
	if diff := cmp.Diff(want, lifecycle.NewPolicy(file.Job, file.Job.TaskGroups[0], 30*time.Second)); diff != "" {
		t.Error(diff)
	}
}
