package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// fate is what the tasks get when the agent ends, in the journal's words.
type fate string

const (
	kept    fate = "leaving 2 tasks running"
	drained fate = "draining 2 tasks"
	stopped fate = "stopping 2 tasks"
)

// ending is a way to end the agent, and to get it back.
type ending struct {
	// begin returns a function that waits until the ending is over.
	begin func(n *node) (wait func())
	// inspect looks at the node before it is revived.
	inspect func(n *node, want fate)
	revive  func(n *node)
}

var (
	unitStop = ending{
		begin: func(n *node) func() { return n.inBackground("systemctl", "stop", agentUnit) },
		inspect: func(n *node, want fate) {
			n.expectEmptyUnless(want == kept)
			n.expectStoppedCleanly()
		},
		revive: (*node).startAgent,
	}
	hostShutdown = ending{
		begin:   func(n *node) func() { return n.concurrently(n.Shutdown) },
		inspect: func(*node, fate) {},
		revive:  (*node).boot,
	}
	packageRemoval = ending{
		begin: func(n *node) func() { return n.inBackground("dpkg", "--remove", "holdfast") },
		inspect: func(n *node, _ fate) {
			n.expectEmptyUnless(false)
			expectEqual(n, "the units", n.systemctl("list-units", "--plain", "--no-legend", "holdfast*"), "")
			expectEqual(n, "the runtime folders", n.sh("find /run -maxdepth 1 -name 'holdfast*'"), "")
		},
		revive: (*node).install,
	}
	stopTasksCommand = ending{
		begin:   func(n *node) func() { return n.inBackground("systemd-cat", "holdfast", "agent", "-stop-tasks") },
		inspect: func(n *node, _ fate) { n.expectEmptyUnless(false) },
		revive:  (*node).startAgent,
	}
)

// after returns the same ending with something done just before it.
func (e ending) after(prepare func(n *node)) ending {
	begin := e.begin
	e.begin = func(n *node) func() {
		prepare(n)
		return begin(n)
	}
	return e
}

func (n *node) expectEmptyUnless(kept bool) {
	n.t.Helper()
	if !kept {
		expectEqual(n, "the processes in scopes", n.taskProcesses(), []string{})
		n.expectNothingLeft()
	}
}

var (
	notWord    = regexp.MustCompile(`\W+`)
	unitFailed = regexp.MustCompile(`holdfast\S*: Failed with result.*`)
)

// expectFate launches a service and a batch task, ends the agent, and checks what they got.
// It returns the journal of that time.
func (n *node) expectFate(want fate, e ending) string {
	n.t.Helper()
	name := notWord.ReplaceAllString(n.t.Name(), "_")
	web, work := n.launch(job{ID: name + "-web"}), n.launch(job{ID: name + "-work", Type: "batch"})
	cursor := n.journalCursor()

	wait := e.begin(n)
	if want == drained {
		n.awaitStory(web.Job, "start SIGINT exit")
		n.expectStory(work.Job, "start")
		n.finish(work.Job, 0)
	}
	wait()
	e.inspect(n, want)
	e.revive(n)

	switch want {
	case kept:
		n.expectUndisturbed(web, work)
	case drained:
		n.expectBackForFree(web.Job)
		n.awaitOutcome(work.Job, "succeeded")
		n.expectStory(work.Job, "start exit")
	case stopped:
		n.expectBackForFree(web.Job)
		n.expectBackForFree(work.Job)
	}
	journal := n.journal("--after-cursor=" + cursor)
	expectEqual(n, "failed units", unitFailed.FindString(journal), "")
	n.holdfast("job", "stop", "-purge", web.Job, work.Job)
	return journal
}

// expectBackForFree checks that holdfast stopped a witness once, and started it again at no cost.
func (n *node) expectBackForFree(name string) {
	n.t.Helper()
	n.awaitStory(name, "start SIGINT exit start")
	if n.lastNote(name, "SIGINT").Sender == 1 {
		n.t.Errorf("%s was stopped by systemd, not by holdfast", name)
	}
	task := n.awaitTask(name)
	expectEqual(n, "the PID of "+name, task.PID, n.lastNote(name, "start").PID)
	expectEqual(n, "the restarts, attempts and interruptions of "+name, []int{task.Restarts, task.AttemptsUsed, task.Interruptions}, []int{0, 0, 1})
	expectEqual(n, "the allocations of "+name, len(n.allocs(name)), 1)
	if events := history(n.alloc(task.AllocID).TaskStates[mainTask]); strings.Count(events, "Killing:") != 1 {
		n.t.Errorf("%s was stopped once, and its events say:\n%s", name, events)
	}
}

func (n *node) journalCursor() string {
	n.t.Helper()
	return n.sh(`journalctl --sync; journalctl --lines=1 --output=export | sed -n 's/^__CURSOR=//p'`)
}

// inBackground starts a command that must succeed, and returns a function that waits for it.
func (n *node) inBackground(argv ...string) (wait func()) {
	return n.concurrently(func(ctx context.Context) error {
		result, err := n.Run(ctx, argv...)
		if err == nil && result.Code != 0 {
			err = fmt.Errorf("%q exited %d:\n%s%s", argv, result.Code, result.Stdout, result.Stderr)
		}
		return err
	})
}

func (n *node) concurrently(work func(context.Context) error) (wait func()) {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(n.t.Context(), commandPatience)
		defer cancel()
		done <- work(ctx)
	}()
	return func() {
		n.t.Helper()
		must(n.t, <-done)
	}
}

func (n *node) pauseAgent() {
	n.t.Helper()
	n.kill("STOP", n.mainPID(agentUnit))
}

// hangAgent freezes the agent alone, so that SIGCONT does not wake it and only SIGKILL ends it.
func (n *node) hangAgent() {
	n.t.Helper()
	hung := "/sys/fs/cgroup" + n.property(agentUnit, "ControlGroup") + "/hung"
	n.sh(`mkdir -p "$1"; echo "$2" >"$1/cgroup.procs"; echo 1 >"$1/cgroup.freeze"`, hung, strconv.Itoa(n.mainPID(agentUnit)))
	n.eventually("the agent to freeze", func() bool { return strings.Contains(n.read(hung+"/cgroup.events"), "frozen 1") })
}
