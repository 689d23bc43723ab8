package e2e

import (
	"strings"
	"testing"
)

func TestBadJobsAreExplainedAndLeaveNothing(t *testing.T) {
	n := newNode(t)
	n.write("/usr/local/bin/not-executable", "#!/bin/sh\n")
	for _, bad := range []struct {
		job  job
		says []string
	}{
		{job{ID: "missing", Command: []string{"/no/such/program"}}, []string{"/no/such/program", "no such file"}},
		{job{ID: "missing-isolated", Driver: "exec", Command: []string{"no-such-program"}}, []string{"cannot find", "no-such-program"}},
		{job{ID: "not-executable", Command: []string{"/usr/local/bin/not-executable"}}, []string{"not-executable", "make it executable"}},
		{job{ID: "unknown-user", InTask: `user = "nemo"`}, []string{"nemo", "no such user"}},
	} {
		n.step(bad.job.ID, func(n *node) {
			n.expectContains("the message", n.mustFail(1, "holdfast", "job", "run", n.jobFile(bad.job.hcl())), bad.says...)
			n.expectNothingLeft()
			n.holdfast("job", "stop", "-purge", bad.job.ID)
		})
	}

	valid := job{ID: "refused"}.hcl()
	for _, bad := range []struct {
		name, file string
		says       []string
	}{
		{"unknown driver", job{ID: "refused", Driver: "teleport"}.hcl(), []string{".nomad:8", "teleport", "raw_exec"}},
		{"syntax error", strings.Replace(valid, "count = 1", "count = = 1", 1), []string{".nomad:5"}},
		{"unknown field", strings.Replace(valid, "count = 1", "cuont = 1", 1), []string{".nomad:5", "cuont"}},
		{"broken JSON", "{\n\"Job\": {,\n}", []string{".nomad:2"}},
	} {
		n.step(bad.name, func(n *node) {
			for _, command := range []string{"validate", "run"} {
				n.expectContains("the message of "+command, n.mustFail(1, "holdfast", "job", command, n.jobFile(bad.file)), bad.says...)
			}
			expectEqual(n, "the jobs", n.jobIDs(), []string{})
		})
	}

	n.step("fifty missing programs", func(n *node) {
		n.submit(job{ID: "fifty", Type: "batch", Count: 50, InGroup: noRetry, Command: []string{"/no/such/program"}})
		n.awaitOutcome("fifty", "failed")
		n.expectNothingLeft()
		n.holdfast("job", "stop", "-purge", "fifty")
		eventuallyEqual(n, "the files of purged jobs", func() string {
			return n.sh(`find "$1/alloc" "$1/records" /run/holdfast/secrets -mindepth 1 -maxdepth 1 || true`, dataDir)
		}, "")
	})
}
