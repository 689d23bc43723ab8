package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/jobspec"
	"holdfast/internal/wire"
)

func jobFile(jobType string) string {
	return fmt.Sprintf(`
variable "args" {
  type    = list(string)
  default = []
}
variable "command" { default = "/bin/sleep" }
job "web" {
  type = %q
  group "app" {
    task "server" {
      driver = "raw_exec"
      config {
        command = var.command
        args    = var.args
      }
    }
  }
}`, jobType)
}

func (m *mockAgent) submit(jobType string, flags ...string) result {
	return m.runWith(jobFile(jobType), 10*time.Second, append([]string{"run", "-"}, flags...)...)
}

func TestRunShowsEachEventOnceAcrossAnAgentRestart(t *testing.T) {
	m := newAgent(t)
	m.detail.Settled = false
	m.steps = []func(){
		func() {},
		func() { m.detail.Settled = true },
		func() { m.addAlloc(allocA, "web"); m.report(wire.Task{State: "starting"}, "Received", "by the node") },
		func() { panic(http.ErrAbortHandler) },
		func() { m.report(wire.Task{State: "running"}, "Started", "PID 7") },
	}
	m.submit("service").exits(0).prints("is registered", "Received: by the node", "Started: PID 7", "is running: 1 task in 1 allocation")
}

func TestRunReportsAFailedStartAtOnce(t *testing.T) {
	for _, jobType := range []string{"service", "batch"} {
		m := newAgent(t)
		m.steps = []func(){func() {
			m.addAlloc(allocA, "web")
			next := time.Now().Add(time.Hour + 30*time.Second)
			m.report(wire.Task{State: "restarting", Outcome: "failed", NextTry: next, AttemptsUsed: 1, AttemptsAllowed: 2}, "Driver Failure", "no such file")
		}}
		m.submit(jobType).exits(1).notes("failed to start: no such file", "tried again in 1h0m (1 of 2", "`holdfast job stop web`")
	}
}

func TestRunOfATaskThatStartsAndFails(t *testing.T) {
	for jobType, code := range map[string]int{"service": 1, "batch": 0} {
		m := newAgent(t)
		m.steps = []func(){func() {
			m.addAlloc(allocA, "web")
			m.report(wire.Task{State: "running"}, "Started", "")
			m.report(wire.Task{State: "dead", Outcome: "failed"}, "Terminated", "exit code 7")
			m.detail.Outcome = "failed"
		}}
		if got := m.submit(jobType).exits(code); code != 0 {
			got.notes("failed: exit code 7; it will not be tried again")
		}
	}
}

func TestRunUnplaced(t *testing.T) {
	m := newAgent(t)
	m.detail.Pending = []string{"app: needs 9 GiB"}
	got := m.submit("service", "-json").exits(2).notes(`cannot place job "web": app: needs 9 GiB`)
	var result runResult
	if err := json.Unmarshal([]byte(got.stdout), &result); err != nil || result.Result != runUnplaced || !result.Changed {
		t.Errorf("the result is %+v (%v), want a changed job that is unplaced", result, err)
	}
}

func TestRunUnchanged(t *testing.T) {
	m := newAgent(t)
	m.registered.Changed = false
	m.addAlloc(allocA, "web")
	m.report(wire.Task{}, "Driver Failure", "last week")
	m.report(wire.Task{State: "running", Outcome: "failed"}, "Started", "last week")
	m.submit("service").exits(0).prints("is unchanged", "is running").omits("last week")

	m.registered.Finished = "failed"
	m.submit("batch").exits(0).prints("failed earlier, and is not run again")
	m.submit("service").exits(1).notes("failed earlier")
}

func TestRunWaitsNeitherForPoststopNorForAFinishedHook(t *testing.T) {
	hook := func(name string) *api.Task { return &api.Task{Name: name, Lifecycle: &api.TaskLifecycle{Hook: name}} }
	job := &api.Job{TaskGroups: []*api.TaskGroup{{Name: new("app"), Tasks: []*api.Task{hook("prestart"), {Name: "main"}, hook("poststop")}}}}
	alloc := wire.AllocationStub{
		AllocationListStub: api.AllocationListStub{TaskGroup: "app"},
		Holdfast: wire.AllocDetail{Current: true, Tasks: []wire.Task{
			{Task: "prestart", State: "dead", Outcome: "succeeded"}, {Task: "main", State: "running"}, {Task: "poststop", State: "waiting"},
		}},
	}
	view := runView{job: job, detail: wire.JobDetail{Settled: true}, allocs: []wire.AllocationStub{alloc}}
	if got := view.judge(); got.state != runStarted {
		t.Errorf("the verdict is %+v, want started", got)
	}
}

func TestRunSendsVariablesNamespaceAndIndex(t *testing.T) {
	m := newAgent(t)
	t.Setenv("NOMAD_VAR_command", "/bin/echo")
	m.submit("service", "-detach", "-namespace=prod", "-check-index=0", "-var", `args=["a","b"]`).exits(0)
	m.wrote("PUT /v1/jobs?namespace=prod")
	for _, want := range []string{`"args":["a","b"]`, `"command":"/bin/echo"`, `"EnforceIndex":true`, `"Namespace":"prod"`} {
		if !strings.Contains(string(m.body), want) {
			t.Errorf("the request lacks %s: %s", want, m.body)
		}
	}
}

func TestOutputAndValidateNeedNoAgent(t *testing.T) {
	m := newSocket(t)
	asJSON := m.submit("service", "-output").exits(0).prints(`"Job": {`).stdout
	m.runWith(asJSON, 0, "validate", "-").exits(0).printsExactly("Job \"web\" is valid.\n")
	m.runWith(asJSON, 0, "validate", "-json", "-").exits(0).prints(`"Valid": true`)
	m.runWith("job {", 0, "validate", "-json", "-").exits(1).prints(`"Valid": false`).notes("holdfast: cannot ")
}

func TestAgentWarningsDoNotRepeatLocalOnes(t *testing.T) {
	got := newWarnings("2 warnings:\n\n* group app: ui has no effect\n* no memory controller\n", jobspec.Problems{{Message: "ui has no effect"}})
	if len(got) != 1 || got[0] != "no memory controller" {
		t.Errorf("the warnings are %q, want only the new one", got)
	}
}
