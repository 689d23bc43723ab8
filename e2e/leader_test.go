package e2e

import (
	"fmt"
	"testing"
	"time"
)

const shipperTimeout = 2 * time.Second

// leaderRun is a leader with a sidecar that ignores every polite signal, and has a child in a session of its own.
type leaderRun struct {
	job            job
	alloc          string
	shipper, child note
}

func (n *node) launchLeader(name string) leaderRun {
	n.t.Helper()
	run := leaderRun{job: job{
		ID: name, Command: witness(name, "linger=0.5"), InTask: "leader = true",
		// With attempts left a killed leader is restarted, and its group goes on.
		InGroup: noRetry + task{
			Name: "shipper", InTask: sidecarBlock + fmt.Sprintf("kill_timeout = %q", shipperTimeout),
			Command: witnessAfter("setsid --fork /usr/local/bin/witness "+name+"-child stubborn", name+"-shipper", "stubborn"),
		}.hcl(),
	}}
	n.submit(run.job)
	n.awaitStory(name, "start")
	run.shipper, run.child = n.awaitNote(name+"-shipper", "start", 1), n.awaitNote(name+"-child", "start", 1)
	run.alloc = n.awaitRunning(name, 2)[0].AllocID
	return run
}

// expectSidecarGoneInTime also checks, while it waits, that the allocation is not shown as ended too soon.
func (n *node) expectSidecarGoneInTime(run leaderRun, ordered time.Time, agentUp bool) {
	n.t.Helper()
	n.eventually("the end of the sidecar and its child", func() bool {
		status := "running"
		if agentUp {
			status = n.alloc(run.alloc).ClientStatus
		}
		left := n.survivors(run.shipper, run.child)
		if len(left) > 0 && status != "running" {
			n.t.Fatalf("the allocation is shown as %s, and these live: %v", status, left)
		}
		return len(left) == 0
	})
	gone, signals := time.Now(), n.notesOf(run.job.ID+"-shipper", "SIGINT")
	if len(signals) != 1 {
		n.t.Fatalf("the sidecar had %d signals", len(signals))
	}
	n.expectWithin("the sidecar's signal", signals[0].At, ordered, ordered.Add(stopMargin+slack))
	n.expectWithin("the sidecar's end", gone, ordered.Add(shipperTimeout), signals[0].At.Add(shipperTimeout+stopMargin+slack))
}

func TestSidecarNeverOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	for _, cause := range []struct {
		name, outcome string
		do            func(n *node, j job)
		// first is the suffix of the witness that holdfast signals first.
		first string
	}{
		{"stop", "stopped", func(n *node, j job) { n.holdfast("job", "stop", "-detach", j.ID) }, ""},
		{"kill", "failed", func(n *node, j job) { n.kill("KILL", n.lastNote(j.ID, "start").PID) }, "-shipper"},
		{"update", "stopped", func(n *node, j job) { j.InJob = `meta { release = "2" }`; n.submit(j) }, ""},
	} {
		t.Run(cause.name, func(t *testing.T) {
			n := newNode(t)
			n.overrideAgentUnit("Restart", "no")
			begin := func(n *node, name string) leaderRun {
				run := n.launchLeader(name)
				n.restartAgent()
				return run
			}
			conclude := func(n *node, run leaderRun) {
				expectEqual(n, "the outcome", n.awaitEnded(run.alloc).Holdfast.Outcome, cause.outcome)
				if cause.name == "update" {
					n.awaitStory(run.job.ID+"-shipper", "start SIGINT start")
					n.awaitStory(run.job.ID+"-child", "start start")
					n.awaitStory(run.job.ID, "start SIGINT exit start")
				} else {
					n.expectNothingLeft()
				}
			}

			n.step("after an agent restart", func(n *node) {
				run, ordered := begin(n, "plain"), time.Now()
				cause.do(n, run.job)
				n.expectSidecarGoneInTime(run, ordered, true)
				conclude(n, run)
			})
			n.step("with systemd not answering", func(n *node) {
				run := begin(n, "frozen")
				must(n.t, n.FreezeInit())
				n.mustFail(124, "timeout", "1", "systemctl", "show", "--property=Version")
				ordered := time.Now()
				cause.do(n, run.job)
				n.expectSidecarGoneInTime(run, ordered, true)
				n.awaitEnded(run.alloc)
				if cause.name == "update" { // only a start needs systemd, so only here can the agent's own call time out
					n.awaitSaying("systemd is not answering", "alloc", "status", n.allocs(run.job.ID)[1].ID)
				}
				must(n.t, n.ThawInit())
				conclude(n, run)
			})
			n.step("with the agent killed halfway", func(n *node) {
				run := begin(n, "orphaned")
				agent, ordered := n.mainPID(agentUnit), time.Now()
				cause.do(n, run.job)
				n.awaitNote(run.job.ID+cause.first, "SIGINT", 1)
				n.kill("KILL", agent)
				n.expectSidecarGoneInTime(run, ordered, false)
				n.startAgent()
				conclude(n, run)
			})
		})
	}
}

func TestLeadersEndIsActedOnAfterTheAgentsDeath(t *testing.T) {
	n := newNode(t)
	run := n.launchLeader("proxy")
	n.pauseAgent()
	n.finish("proxy", 0)
	n.awaitStory("proxy", "start exit")
	ordered := time.Now()
	n.crashAgent()
	n.expectSidecarGoneInTime(run, ordered, true)
	n.awaitOutcome("proxy", "failed")

	n.submit(job{ID: "work", Type: "batch", InTask: "leader = true", InGroup: task{Name: "follower", Command: witness("follower")}.hcl()})
	n.awaitStory("work", "start")
	n.awaitStory("follower", "start")
	n.finish("work", 0)
	n.holdfast("job", "wait", "work")
	n.expectStory("follower", "start SIGINT exit")
	n.expectContains("the follower's events", history(n.allocs("work")[0].TaskStates["follower"]), "Leader Task Dead:")
	n.expectNothingLeft()
}
