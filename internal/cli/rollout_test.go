package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

func (m *mockAgent) deploy(id string, version uint64, status, description string, group api.DeploymentState) *api.Deployment {
	d := &api.Deployment{ID: id, JobVersion: version, Status: status, StatusDescription: description, TaskGroups: map[string]*api.DeploymentState{"app": &group}}
	m.deployments, m.detail.Deployment = append(m.deployments, d), id
	return d
}

func (m *mockAgent) submitWithUpdateBlock() result {
	return m.runWith(strings.Replace(jobFile("service"), `group "app" {`, "group \"app\" {\nupdate {}", 1), 10*time.Second, "run", "-")
}

func TestADeploymentOutranksAFailedTask(t *testing.T) {
	m := newAgent(t)
	var d *api.Deployment
	m.steps = []func(){
		func() {
			d = m.deploy("d1", 0, "running", "under way", api.DeploymentState{DesiredTotal: 1, PlacedAllocs: 1})
			m.addAlloc(allocA, "web")
			m.report(wire.Task{State: "restarting", Outcome: "failed"}, "Driver Failure", "not yet")
		},
		func() { d.Status, d.StatusDescription, d.TaskGroups["app"].HealthyAllocs = "successful", "done", 1 },
	}
	m.submitWithUpdateBlock().exits(0).prints("not yet", "0 of 1 healthy", "1 of 1 healthy", "version 0 is healthy").omits("\x1b")
}

func TestARollbackThatOutrunsTheMonitorIsStillAFailure(t *testing.T) {
	m := newAgent(t)
	m.deploy("d0", 0, "successful", "", api.DeploymentState{})
	var rollback *api.Deployment
	m.steps = []func(){
		func() {
			m.deploy("d1", 1, "failed", "Failed - rolling back to job version 0", api.DeploymentState{})
			rollback = m.deploy("d2", 2, "running", "", api.DeploymentState{DesiredTotal: 1})
		},
		func() { rollback.Status = "successful" },
	}
	m.submitWithUpdateBlock().exits(1).notes("deployment d1 of version 1: Failed", "the rollback is healthy, as version 2")
}

func TestPromotionIsOfferedOnlyForHealthyCanaries(t *testing.T) {
	m := newAgent(t)
	var d *api.Deployment
	m.steps = []func(){
		func() {
			d = m.deploy("d1", 1, "running", "Deployment is running but requires manual promotion", api.DeploymentState{DesiredTotal: 3, DesiredCanaries: 1})
		},
		func() { d.TaskGroups["app"].HealthyAllocs = 1 },
	}
	m.submitWithUpdateBlock().exits(0).prints("1 of 3 healthy", "`holdfast job promote web`")
}

func TestOnlyAForeignHolderOfAPortEndsTheWait(t *testing.T) {
	m := newAgent(t)
	m.steps = []func(){
		func() {
			m.addAlloc(allocA, "web")
			m.report(wire.Task{State: "waiting", Reason: "waiting for the processes of allocation 1"}, "Received", "")
		},
		func() { m.report(wire.Task{State: "waiting", Reason: "waiting for port 80"}, "Received", "") },
	}
	m.submit("service").exits(2).notes("web.app[0] is waiting for port 80")
}

func TestWaitExitsZeroOnlyForSuccess(t *testing.T) {
	for _, test := range []struct {
		outcome    string
		code, want int
	}{{"succeeded", 0, 0}, {"failed", 7, 7}, {"failed", 256, 1}, {"failed", 0, 1}, {"stopped", 0, 1}} {
		m := newAgent(t)
		m.addJob("default", "report")
		m.job.Type = new("batch")
		m.steps = []func(){
			func() { panic(http.ErrAbortHandler) },
			func() { m.detail.Outcome, m.detail.ExitCode = test.outcome, test.code },
		}
		m.run("job", "wait", "report").exits(test.want)
	}
}

func TestPlanExitCodes(t *testing.T) {
	for update, want := range map[string]int{"ignore": 0, "in-place update": 0, "create/destroy update": 1, "destroy": 1} {
		m := newAgent(t)
		m.serve("PUT /v1/job/{id}/plan", func(*http.Request) any {
			group := &api.TaskGroupDiff{Type: "Edited", Name: "app", Updates: map[string]uint64{update: 1}}
			return api.JobPlanResponse{JobModifyIndex: 9, Diff: &api.JobDiff{Type: "Edited", TaskGroups: []*api.TaskGroupDiff{group}}}
		})
		m.runWith(jobFile("service"), 10*time.Second, "plan", "-").exits(want).prints("holdfast job run -check-index 9 -")
	}
	down := newSocket(t)
	down.runWith(jobFile("service"), time.Second, "job", "plan", "-").exits(255)
	down.run("plan", "-zzzzz").exits(255)
}
