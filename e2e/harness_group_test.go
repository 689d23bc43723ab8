package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// block writes an HCL block, with a line for each argument.
func block(header string, lines ...string) string {
	return "\n" + header + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func hookBlock(hook string) string { return block("lifecycle", fmt.Sprintf("hook = %q", hook)) }

var sidecarBlock = block("lifecycle", `hook = "prestart"`, "sidecar = true")

// witnessAfter is the command of a task that runs a script, and becomes a witness if that succeeds.
func witnessAfter(script, name string, options ...string) []string {
	return append([]string{"/bin/sh", "-ec", script + "\nexec \"$@\"", "sh"}, witness(name, options...)...)
}

func listening(port string, command []string) []string {
	return append([]string{"/usr/local/bin/listen", port}, command...)
}

// told repeats a part of a story.
func told(times int, part string) string { return strings.TrimSpace(strings.Repeat(part+" ", times)) }

// notesOf returns the notes of one kind.
func (n *node) notesOf(name, what string) []note {
	n.t.Helper()
	return slices.DeleteFunc(n.notes(name), func(note note) bool { return note.What != what })
}

// awaitNote waits until a witness has noted something that many times, and returns that note.
func (n *node) awaitNote(name, what string, nth int) note {
	n.t.Helper()
	var notes []note
	n.eventually(fmt.Sprintf("%s number %d of %s", what, nth, name), func() bool {
		notes = n.notesOf(name, what)
		return len(notes) >= nth
	})
	return notes[nth-1]
}

func (n *node) expectNotBefore(what string, at, earliest time.Time) {
	n.t.Helper()
	n.expectWithin(what, at, earliest, at)
}

// survivors returns those of the noting processes that are alive.
func (n *node) survivors(notes ...note) []note {
	n.t.Helper()
	return slices.DeleteFunc(slices.Clone(notes), func(note note) bool { return !n.alive(note.PID) })
}

func (n *node) restartAgent() {
	n.t.Helper()
	n.systemctl("restart", agentUnit)
}

func (n *node) crashAgent() {
	n.t.Helper()
	n.signalAndAwaitSuccessor(agentUnit, "KILL")
}

// settle runs a job to its end. Whatever the agent was about to start has started by then.
func (n *node) settle() {
	n.t.Helper()
	marker := job{ID: fmt.Sprintf("marker-%d", time.Now().UnixNano()), Type: "batch", Command: witness("marker", "exit=0")}
	n.submit(marker)
	n.holdfast("job", "wait", marker.ID)
}
