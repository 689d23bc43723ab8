package health

import (
	"fmt"
	"strings"
	"testing"

	"holdfast/internal/model"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/taskenv"
)

func service(settings ...string) string {
	return "service {\nport = \"http\"\ncheck {\ninterval = \"5s\"\ntimeout = \"1s\"\n" + strings.Join(settings, "\n") + "\n}\n}\n"
}

func checksOf(t *testing.T, inGroup, inTask string) []Check {
	job := schedulertest.Job{InGroup: "network {\nport \"http\" {}\n}\n" + inGroup, InTask: inTask}.Spec(t).Job
	alloc := &model.Alloc{ID: "alloc", Group: "g", Index: 3, Ports: []model.Port{{Label: "http", IP: "127.0.0.1", Number: 20001}}}
	return Checks(taskenv.Task{Node: schedulertest.Node("a"), Alloc: alloc, Job: job, Group: job.TaskGroups[0]})
}

func TestChecksGetTheirOwnerAddressAndVariables(t *testing.T) {
	var got []string
	for _, check := range checksOf(t, service(`type = "http"`, `path = "/${NOMAD_ALLOC_INDEX}"`)+service(`type = "grpc"`), service(`type = "script"`, `command = "true"`)) {
		got = append(got, fmt.Sprintf("%s, task %q, at %q", check.Name, check.Task, check.Address+check.Path))
	}
	schedulertest.Equal(t, "checks", got, []string{`service: "web-g" check, task "", at "127.0.0.1:20001/3"`, `service: "web-g-t" check, task "t", at ""`})
}

func TestACheckKeepsItsIDUntilItChanges(t *testing.T) {
	id := func(path string) string {
		return checksOf(t, service(`type = "http"`, path, "check_restart { limit = 2 }", `header { A = ["1"] }`), "")[0].ID
	}
	first := id(`path = "/a"`)
	schedulertest.Equal(t, "same ID again, and after a change", []bool{first == id(`path = "/a"`), first == id(`path = "/b"`)}, "[true false]")
}
