package e2e

import (
	"regexp"
	"strings"
	"testing"
)

func TestOddNamesStayText(t *testing.T) {
	const (
		jobID    = "-j%i%n$HOME$(id)`id`'\";&|<>*?#/../é日本\\x2d"
		taskName = "t %h $USER $(id) '\" ;é日本"
		value    = "two\nlines %n $HOME $(id) '\" \\ \x1b[2J é日本"
	)
	described := strings.ReplaceAll(jobID, `\`, "_") // a backslash is an escape in a unit file
	n := newNode(t)
	sleep := []string{"/bin/sh", "-c", "trap exit INT; echo out; sleep infinity & wait", value}
	odd := job{ID: jobID, Command: sleep, InJob: "meta {\nnote = " + quote(value) + "\n}", InGroup: strings.Join([]string{
		task{Name: taskName, Command: sleep, InTask: "env {\nVALUE = " + quote(value) + "\n}"}.hcl(),
		task{Name: "a b", Driver: "exec", Command: sleep}.hcl(),
		task{Name: "a%b", Driver: "exec", Command: sleep}.hcl(),
	}, "")}
	n.submit(odd)
	before := n.awaitRunning(jobID, 4)
	n.systemctl("restart", agentUnit)

	plainName := regexp.MustCompile(`^holdfast-[\w.-]+\.scope$`)
	for i, task := range n.awaitRunning(jobID, 4) {
		expectEqual(n, "the PID of "+task.Task, task.PID, before[i].PID)
		expectEqual(n, task.Scope+" is a plain name", plainName.MatchString(task.Scope), true)
		n.expectContains("the scope's description", n.property(task.Scope, "Description"), task.Task, described)
		n.expectContains("the arguments", n.read(procFile(task.PID, "cmdline")), "\x00"+value+"\x00")
		environment := n.environment(task.PID)
		expectEqual(n, "the names", []string{environment["NOMAD_JOB_ID"], environment["NOMAD_TASK_NAME"], environment["NOMAD_META_note"]}, []string{jobID, task.Task, value})
		if task.Task == taskName {
			expectEqual(n, "the variable", environment["VALUE"], value)
		}
		eventuallyEqual(n, "the logs of "+task.Task, func() string { return n.holdfast("alloc", "logs", task.AllocID, task.Task) }, "out")
		n.expectContains("the journal", n.journal("HOLDFAST_JOB="+jobID, "HOLDFAST_TASK="+task.Task), task.Scope)
	}
	n.systemctl("daemon-reload") // which reads the scopes' properties back from unit files
	n.expectContains("the description after a reload", n.property(before[0].Scope, "Description"), described)
	n.expectContains("the status", n.holdfast("job", "status", "--", jobID), jobID)
	n.holdfast("job", "stop", "-purge", "--", jobID)
	n.expectNothingLeft()

	n.step("a name with a newline is refused", func(n *node) {
		said := n.mustFail(1, "holdfast", "job", "run", n.jobFile(job{ID: "two\nlines"}.hcl()))
		n.expectContains("the message", said, `two\nlines`, "control character")
	})
	n.step("a message stays on its line", func(n *node) {
		forger := job{ID: "forger", InGroup: noRetry, Command: []string{"/no/such\nforged line\x1b[2J"}}
		said := n.mustFail(1, "holdfast", "job", "run", n.jobFile(forger.hcl())) + n.holdfast("job", "status", "forger") + n.journal()
		n.expectContains("what was said", said, "forged line")
		expectEqual(n, "control characters got through", strings.Contains(said, "\nforged line") || strings.Contains(said, "\x1b"), false)
	})
}
