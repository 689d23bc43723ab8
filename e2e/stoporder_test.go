package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	groupDelay  = 600 * time.Millisecond
	leaderDelay = 400 * time.Millisecond
)

// stagedJob has a task for each stage of a stop. Each lingers, so that stages that overlap would show.
func stagedJob(name string, leaderLinger time.Duration) job {
	return job{
		ID: name, Command: witness(name+"-main", fmt.Sprint("linger=", leaderLinger.Seconds())),
		InTask: fmt.Sprintf("leader = true\nkill_timeout = \"2m\"\nshutdown_delay = %q", leaderDelay),
		InGroup: fmt.Sprintf("shutdown_delay = %q\n", groupDelay) +
			task{Name: "cleanup", Command: witness(name+"-cleanup", "exit=0"), InTask: hookBlock("poststop")}.hcl() +
			task{Name: "sidecar", Command: witness(name+"-sidecar", "linger=0.2"), InTask: sidecarBlock}.hcl() +
			task{Name: "peer", Command: witness(name+"-peer", "linger=0.2")}.hcl(),
	}
}

var stopStages = []string{mainTask, "peer", "sidecar"}

func (n *node) launchStaged(j job) (allocID string) {
	n.t.Helper()
	n.submit(j)
	for _, stage := range stopStages {
		n.awaitStory(j.ID+"-"+stage, "start")
	}
	return n.awaitRunning(j.ID, len(stopStages))[0].AllocID
}

// expectStopOrder checks the first stop of a staged job, and returns when its last task ended.
func (n *node) expectStopOrder(name, allocID string, ordered time.Time, poststop, comesBack bool) time.Time {
	n.t.Helper()
	story := "start SIGINT exit"
	if comesBack {
		story += " start"
	}
	earliest := ordered.Add(groupDelay + leaderDelay)
	for _, stage := range stopStages {
		n.awaitStory(name+"-"+stage, story)
		n.expectNotBefore("the signal to "+stage, n.lastNote(name+"-"+stage, "SIGINT").At, earliest)
		earliest = n.lastNote(name+"-"+stage, "exit").At
	}
	if poststop {
		n.awaitStory(name+"-cleanup", "start exit")
		n.expectNotBefore("the poststop task", n.lastNote(name+"-cleanup", "start").At, earliest)
		earliest = n.lastNote(name+"-cleanup", "exit").At
	} else {
		n.expectStory(name+"-cleanup", "")
	}
	states := n.alloc(allocID).TaskStates
	for _, stage := range stopStages {
		if events := history(states[stage]); strings.Count(events, "Killing:") != 1 {
			n.t.Errorf("%s was stopped once, and its events say:\n%s", stage, events)
		}
		if comesBack {
			n.expectNotBefore("the return of "+stage, n.lastNote(name+"-"+stage, "start").At, earliest)
		}
	}
	return earliest
}

func TestEveryOrderStopsAGroupTheSameWay(t *testing.T) {
	n := newNode(t)
	for _, cause := range []struct {
		name                string
		order               func(n *node, j job, allocID string)
		poststop, comesBack bool
	}{
		{"job-stop", func(n *node, j job, _ string) { n.holdfast("job", "stop", "-detach", j.ID) }, true, false},
		{"alloc-restart", func(n *node, _ job, alloc string) { n.holdfast("alloc", "restart", alloc) }, false, true},
		{"alloc-stop", func(n *node, _ job, alloc string) { n.holdfast("alloc", "stop", "-detach", alloc) }, true, true},
		{"update", func(n *node, j job, _ string) { j.InJob = `meta { release = "2" }`; n.submit(j) }, true, true},
		{"drain", func(n *node, _ job, _ string) { n.holdfast("node", "drain", "-self", "-enable", "-detach") }, true, false},
	} {
		n.step(cause.name, func(n *node) {
			j := stagedJob(cause.name, 500*time.Millisecond)
			alloc := n.launchStaged(j)
			ordered := time.Now()
			cause.order(n, j, alloc)
			n.awaitNote(j.ID+"-main", "SIGINT", 1)
			n.crashAgent()
			n.expectStopOrder(j.ID, alloc, ordered, cause.poststop, cause.comesBack)
		})
	}
}

func TestAgentStopStopsAGroupInOrder(t *testing.T) {
	n := newNode(t)
	n.setKillMode("control-group")
	for name, halfway := range map[string]func(n *node){
		"whole":  func(*node) {},
		"killed": func(n *node) { n.kill("KILL", n.mainPID(agentUnit)) },
	} {
		n.step(name, func(n *node) {
			alloc := n.launchStaged(stagedJob(name, 2*time.Second))
			ordered := time.Now()
			wait := unitStop.begin(n)
			n.awaitNote(name+"-main", "SIGINT", 1)
			halfway(n)
			wait()
			unitStop.inspect(n, stopped)
			n.expectStory(name+"-cleanup", "start exit")
			n.startAgent()
			n.expectStopOrder(name, alloc, ordered, true, true)
			n.holdfast("job", "stop", "-purge", "-no-shutdown-delay", name)
		})
	}
}

// lowerDefaultStopTimeout lets a short grace stand for one above systemd's usual 90 s.
func (n *node) lowerDefaultStopTimeout(timeout time.Duration) {
	n.t.Helper()
	n.write("/etc/systemd/system.conf.d/short.conf", fmt.Sprintf("[Manager]\nDefaultTimeoutStopSec=%s\n", timeout))
	n.systemctl("daemon-reexec")
	eventuallyEqual(n, "the default stop timeout", func() string {
		return strings.TrimSpace(n.try("systemctl", "show", "--value", "--property=DefaultTimeoutStopUSec").Stdout)
	}, timeout.String())
}

func TestPoweroffKeepsOrderGraceAndNetwork(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(n *node){"agent-up": func(*node) {}, "agent-down": (*node).stopAgent} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.lowerDefaultStopTimeout(2 * time.Second)
			n.must("systemd-run", "--unit=link", "--property=Before=network.target", "--property=Wants=network.target", "witness", "link")
			n.awaitStory("link", "start")
			alloc := n.launchStaged(stagedJob("app", 4*time.Second))
			prepare(n)

			ordered := time.Now()
			n.reboot()
			ended := n.expectStopOrder("app", alloc, ordered, true, true)
			n.expectNotBefore("the end of the network", n.lastNote("link", "SIGTERM").At, ended)
			expectEqual(n, "failed units", unitFailed.FindString(n.journal("--boot=-1")), "")
		})
	}
}

func TestKillTimeoutOutlastsSystemdsDefault(t *testing.T) {
	const timeout = 5 * time.Second
	n := newNode(t)
	n.lowerDefaultStopTimeout(2 * time.Second)
	deaf := stubbornJob("deaf", timeout)
	deaf.InTask += "\nkill_signal = \"SIGUSR1\""
	pid := n.launch(deaf).PID

	ordered := time.Now()
	n.holdfast("job", "stop", "-detach", "deaf")
	signalled := n.awaitNote("deaf", "SIGUSR1", 1).At
	n.restartAgent()
	n.expectWithin("the death", n.awaitDeath(pid), ordered.Add(timeout), signalled.Add(timeout+stopMargin+slack))
	n.expectStory("deaf", "start SIGUSR1")
}
