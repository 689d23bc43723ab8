package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

const (
	// mainTask is the name of a job's first task.
	mainTask = "main"

	// noRetry, in a group, makes its first failure final.
	noRetry = `
restart {
  attempts = 0
  mode     = "fail"
}
reschedule {
  attempts  = 0
  unlimited = false
}
`
	// quickRetry, in a group, restarts a failed task at once.
	quickRetry = `
restart {
  attempts = 10
  delay    = "100ms"
}
`
)

// job is a job file with one group. Only ID is needed: the default is a service that is a witness of that name.
type job struct {
	ID      string
	Type    string
	Count   int
	Driver  string
	Command []string
	// These are more HCL for each block. InGroup can hold more tasks.
	InJob, InGroup, InTask string
}

func (j job) hcl() string {
	if j.Command == nil {
		j.Command = witness(j.ID)
	}
	first := task{Name: mainTask, Driver: j.Driver, Command: j.Command, InTask: j.InTask}
	return fmt.Sprintf("job %s {\ntype = %q\n%s\ngroup \"group\" {\ncount = %d\n%s\n%s}\n}\n",
		quote(j.ID), cmp.Or(j.Type, "service"), j.InJob, max(j.Count, 1), j.InGroup, first.hcl())
}

// task is a task block. It uses raw_exec and few resources, unless told otherwise.
type task struct {
	Name    string
	Driver  string
	Command []string
	InTask  string
}

func (t task) hcl() string {
	args := make([]string, len(t.Command)-1)
	for i, arg := range t.Command[1:] {
		args[i] = quote(arg)
	}
	if !strings.Contains(t.InTask, "resources") {
		t.InTask += "\nresources {\ncpu = 5\nmemory = 32\n}"
	}
	return fmt.Sprintf("task %s {\ndriver = %q\nconfig {\ncommand = %s\nargs = [%s]\n}\n%s\n}\n",
		quote(t.Name), cmp.Or(t.Driver, "raw_exec"), quote(t.Command[0]), strings.Join(args, ", "), t.InTask)
}

// quote makes an HCL string, in which ${…} keeps its meaning.
func quote(text string) string {
	quoted, _ := json.Marshal(text) //nolint:errchkjson // a string always encodes
	return string(quoted)
}

func shell(script string) []string { return []string{"/bin/sh", "-c", script} }

// jobFile puts a job file on the node, and returns its path.
func (n *node) jobFile(content string) string {
	n.t.Helper()
	path := fmt.Sprintf("/srv/jobs/%.4x.nomad", sha256.Sum256([]byte(content)))
	n.write(path, content)
	return path
}

// submit registers jobs, and does not wait for their tasks.
func (n *node) submit(jobs ...job) {
	n.t.Helper()
	for _, j := range jobs {
		n.holdfast("job", "run", "-detach", n.jobFile(j.hcl()))
	}
}
