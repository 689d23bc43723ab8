package scheduler_test

import (
	"flag"
	"strings"
	"testing"

	"holdfast/internal/scheduler/schedulertest"
)

type (
	job     = schedulertest.Job
	cluster = schedulertest.Cluster
)

var (
	node  = schedulertest.Node
	equal = schedulertest.Equal
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func oneNode(t *testing.T) *cluster { return schedulertest.New(t, node("a")) }

// block writes an HCL block with one line for each setting.
func block(name string, settings ...string) string {
	return name + " {\n" + strings.Join(settings, "\n") + "\n}\n"
}

var (
	staticPort   = block("network", `port "http" { static = 80 }`)
	dynamicPort  = block("network", `port "http" {}`)
	noReschedule = block("reschedule", "attempts = 0", "unlimited = false")
)

func expectPending(c *cluster, j job, count int, reason string) {
	c.T.Helper()
	if got := c.Progress(j).Pending["g"]; got.Count != count || !strings.Contains(got.Reason, reason) {
		c.T.Fatalf("got pending %+v, want %d because %q", got, count, reason)
	}
}
