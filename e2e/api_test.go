package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestAPISpeaksNomadsShapes(t *testing.T) {
	n := newNode(t)
	body := n.holdfast("job", "run", "-output", n.jobFile(job{ID: "web", InGroup: "update {\nmax_parallel = 0\n}"}.hcl()))
	if registered := call[api.JobRegisterResponse](n, http.MethodPut, "/v1/jobs", body); registered.JobModifyIndex == 0 {
		t.Errorf("the registration has no index: %+v", registered)
	}
	n.awaitStory("web", "start")
	web := n.awaitTask("web")
	client := "/v1/client/allocation/" + web.AllocID

	n.step("jobs", func(n *node) {
		eventuallyEqual(n, "the list", func() string {
			stub := get[[]api.JobListStub](n, "/v1/jobs")[0]
			return fmt.Sprint(stub.ID, " ", stub.Type, " ", stub.Status, " ", stub.JobSummary.Summary["group"].Running)
		}, "web service running 1")
		expectEqual(n, "the jobs with another prefix", len(get[[]api.JobListStub](n, "/v1/jobs?prefix=x")), 0)
		expectEqual(n, "the command", get[api.Job](n, "/v1/job/web").TaskGroups[0].Tasks[0].Config["command"], any(witness("web")[0]))
	})
	n.step("allocations and nodes", func(n *node) {
		stubs := get[[]api.AllocationListStub](n, "/v1/job/web/allocations")
		expectEqual(n, "the allocation", []string{stubs[0].ID, stubs[0].Name, stubs[0].ClientStatus}, []string{web.AllocID, "web.group[0]", "running"})
		alloc := get[api.Allocation](n, "/v1/allocation/"+web.AllocID)
		expectEqual(n, "its job and state", []string{*alloc.Job.ID, alloc.DesiredStatus, alloc.TaskStates[mainTask].State}, []string{"web", "run", "running"})
		nodes := get[[]api.NodeListStub](n, "/v1/nodes")
		expectEqual(n, "the nodes", []string{nodes[0].ID, nodes[0].Status, nodes[0].Datacenter}, []string{alloc.NodeID, "ready", "dc1"})
		expectEqual(n, "the node's kernel", get[api.Node](n, "/v1/node/"+alloc.NodeID).Attributes["kernel.version"], n.must("uname", "-r"))
	})
	n.step("signal, restart and logs", func(n *node) {
		call[api.GenericResponse](n, http.MethodPost, client+"/signal", `{"Signal": "SIGUSR2", "Task": "main"}`)
		n.awaitStory("web", "start SIGUSR2")
		call[api.GenericResponse](n, http.MethodPost, client+"/restart", `{"TaskName": "main"}`)
		n.awaitOutput(web, "start SIGUSR2 SIGINT exit start")
		logs := "/v1/client/fs/logs/" + web.AllocID + "?task=main&type=stdout"
		expectEqual(n, "a frame", string(get[api.StreamFrame](n, logs).Data), "start\nSIGUSR2\nSIGINT\nexit\nstart\n")
		_, plain := n.request(http.MethodGet, logs+"&plain=true&origin=end&offset=6", "")
		expectEqual(n, "the plain tail", plain, "start\n")
	})
	n.step("errors", func(n *node) {
		for _, bad := range []struct {
			method, path, body string
			status             int
		}{
			{http.MethodGet, "/v1/job/nonesuch", "", http.StatusNotFound},
			{http.MethodGet, "/v1/allocation/00000000-0000-0000-0000-000000000000", "", http.StatusNotFound},
			{http.MethodPut, "/v1/jobs", "{", http.StatusBadRequest},
			{http.MethodPut, "/v1/jobs", `{"Job": {"ID": "empty"}}`, http.StatusBadRequest},
			{http.MethodPost, client + "/signal", `{"Signal": "SIGNONE"}`, http.StatusBadRequest},
		} {
			status, answer := n.request(bad.method, bad.path, bad.body)
			expectEqual(n, fmt.Sprintf("%s %s (%s)", bad.method, bad.path, answer), status, bad.status)
		}
	})
	n.step("a blocking query sees the stop", func(n *node) {
		// Each answer's index is the next question's, as in Nomad's clients.
		wait := n.inBackground("sh", "-ec", `index=0
until grep -qs '"Stop":true' /run/job; do
	curl --fail --silent --dump-header /run/headers --output /run/job --unix-socket "$0" "http://holdfast/v1/job/web?index=$index&wait=5m"
	last=$index index=$(tr -d '\r' </run/headers | sed -n 's/^X-Nomad-Index: //p')
	[ "$index" -gt "$last" ]
	touch /run/asked
done`, apiSocket)
		n.eventually("the first answer", func() bool { return n.exists("/run/asked") })
		call[api.JobDeregisterResponse](n, http.MethodDelete, "/v1/job/web", "")
		wait()
		n.awaitStory("web", "start SIGUSR2 SIGINT exit start SIGINT exit")
		eventuallyEqual(n, "the job's status", func() string { return *get[api.Job](n, "/v1/job/web").Status }, "dead")

		call[api.JobDeregisterResponse](n, http.MethodDelete, "/v1/job/web?purge=true", "")
		expectEqual(n, "the jobs after a purge", n.jobIDs(), []string{})
	})
}
