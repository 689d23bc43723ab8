package e2e

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"holdfast/internal/wire"
)

const notesDir = "/var/notes"

// witness is the command of a task that notes what happens to it. testdata/bin/witness has the options.
func witness(name string, options ...string) []string {
	return append([]string{"/usr/local/bin/witness", name}, options...)
}

// note is one thing that a witness saw.
type note struct {
	// What is start, exit, overlap, or a signal such as SIGTERM.
	What string
	PID  int
	// Sender is the PID that sent the signal.
	Sender int
	At     time.Time
}

func (n *node) notes(name string) []note {
	n.t.Helper()
	var notes []note
	for line := range strings.Lines(n.read(notesDir + "/" + name)) {
		notes = append(notes, decode[note](n, line))
	}
	return notes
}

// story gives all that witnesses of that name saw, such as "start SIGINT exit start".
func (n *node) story(name string) string {
	n.t.Helper()
	var story []string
	for _, note := range n.notes(name) {
		story = append(story, note.What)
	}
	return strings.Join(story, " ")
}

func (n *node) expectStory(name, want string) {
	n.t.Helper()
	expectEqual(n, "the story of "+name, n.story(name), want)
}

func (n *node) awaitStory(name, want string) {
	n.t.Helper()
	eventuallyEqual(n, "the story of "+name, func() string { return n.story(name) }, want)
}

// lastNote returns the latest note of that kind.
func (n *node) lastNote(name, what string) note {
	n.t.Helper()
	for _, note := range slices.Backward(n.notes(name)) {
		if note.What == what {
			return note
		}
	}
	n.t.Fatalf("%s has noted no %s", name, what)
	return note{}
}

// finish makes the latest witness of that name exit by itself, with a code up to 30.
func (n *node) finish(name string, code int) {
	n.t.Helper()
	const firstRealTimeSignal = 34
	n.kill(strconv.Itoa(firstRealTimeSignal+code), n.lastNote(name, "start").PID)
}

// launch submits a job whose one task is a new witness named as the job, and waits until that runs.
func (n *node) launch(j job) wire.Task {
	n.t.Helper()
	n.submit(j)
	n.awaitStory(j.ID, "start")
	return n.awaitTask(j.ID)
}

// expectUndisturbed checks that a launched task is still in its first run, in its scope, and has had no signal.
func (n *node) expectUndisturbed(tasks ...wire.Task) {
	n.t.Helper()
	for _, before := range tasks {
		now := n.awaitTask(before.Job)
		expectEqual(n, "the PID of "+before.Job, now.PID, before.PID)
		expectEqual(n, "the allocation of "+before.Job, now.AllocID, before.AllocID)
		expectEqual(n, "the restarts of "+before.Job, now.Restarts+now.Interruptions, 0)
		n.expectContains("the cgroup of "+before.Job, n.read(procFile(before.PID, "cgroup")), "/holdfast.slice/"+before.Scope)
		n.expectStory(before.Job, "start")
	}
}
