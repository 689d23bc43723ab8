// Package reattach decides what a new agent does with each run that it has a record of or can see.
// It is pure: records × live scopes × exits give actions, each with a reason.
//
// Whatever could not be read is unknown, and the unknown is never a reason to kill or to relaunch.
package reattach

import (
	"maps"
	"slices"
)

// Record is the agent's own note of a run that it intended and has not yet seen the end of.
type Record struct {
	Run, Scope string
	// Boot is the boot in which the run was intended.
	Boot string
	// Started is set if the agent had seen user code start.
	Started bool
	// Stopping is set if the agent had ordered the run to stop.
	Stopping bool
}

// Kept is the keeper's note of a run.
type Kept struct {
	Scope string
	// Released is set if user code may have run.
	Released bool
	Stopping bool
	Exited   bool
	// Settled is set if the agent has stored this run's outcome already.
	Settled bool
}

// World is what can be seen now.
type World struct {
	// Boot names this boot. It is empty if that could not be read.
	Boot string
	// Kept holds the keeper's notes by run. It is nil if the keeper could not be asked.
	Kept map[string]Kept
	// Exits names the runs whose exit is on disk, from this boot or an earlier one.
	// It is nil if the disk could not be read.
	Exits map[string]bool
	// Scopes names the live scopes. It is nil if systemd could not be asked.
	Scopes map[string]bool
}

// Verb is what to do with a run.
type Verb string

// Only Finish and CleanUp let a task run again.
const (
	// Adopt: supervise the live run.
	Adopt Verb = "adopt"
	// Resume: adopt it, and carry on with its stop.
	Resume Verb = "resume"
	// Finish: take its recorded exit as its result. With no such exit, the result is unknown.
	Finish Verb = "finish"
	// CleanUp: drop what is left of it. It never ran, or its outcome is stored.
	CleanUp Verb = "clean up"
	// Wait: ask again when more is known.
	Wait Verb = "wait"
	// Leave: report it, and do not touch it.
	Leave Verb = "leave"
)

// Action is a decision about one run. Run is empty for a scope that belongs to no known run.
type Action struct {
	Verb       Verb
	Run, Scope string
	Reason     string
}

// Plan returns one action for each record, in their order, then one for each other run and scope.
func Plan(records []Record, world World) []Action {
	var actions []Action
	runs, scopes := map[string]bool{}, map[string]bool{}
	add := func(run, scope string, verb Verb, reason string) {
		actions = append(actions, Action{Verb: verb, Run: run, Scope: scope, Reason: reason})
		runs[run], scopes[scope] = true, true
	}
	for _, record := range records {
		verb, reason := decide(record, world)
		add(record.Run, record.Scope, verb, reason)
	}
	for _, run := range slices.Sorted(maps.Keys(world.Kept)) {
		if !runs[run] {
			verb, reason := decideUnrecorded(world.Kept[run])
			add(run, world.Kept[run].Scope, verb, reason)
		}
	}
	for _, scope := range slices.Sorted(maps.Keys(world.Scopes)) {
		if world.Scopes[scope] && !scopes[scope] && world.Kept != nil {
			add("", scope, Leave, "neither the agent nor the keeper has a record of it")
		}
	}
	return actions
}

func decide(record Record, world World) (Verb, string) {
	kept, isKept := world.Kept[record.Run]
	switch {
	case record.Boot == "" || world.Boot == "":
		return Wait, "it is not known whether the machine has restarted"
	case world.Exits == nil && (record.Boot != world.Boot || !isKept):
		return Wait, "the recorded exits have not been read"
	case record.Boot != world.Boot && world.Exits[record.Run]:
		return Finish, "it ended before the machine restarted"
	case record.Boot != world.Boot:
		return Finish, "the machine restarted while it ran"
	case world.Kept == nil:
		return Wait, "the keeper has not answered"
	case isKept && !kept.Released && record.Started:
		return Wait, "the agent saw it start, and the keeper's record does not say so"
	case isKept && !kept.Released:
		return CleanUp, "its start was cut short before it ran"
	case isKept && kept.Exited, !isKept && world.Exits[record.Run]:
		return Finish, "it ended while the agent was away"
	case isKept && (kept.Stopping || record.Stopping):
		return Resume, "it is still being stopped"
	case isKept:
		return Adopt, "its scope and process match the record"
	case record.Started && record.Stopping:
		return Resume, "the keeper had lost its record"
	case record.Started:
		// The keeper checks the process's start time, and reports an unknown exit if it is another's.
		return Adopt, "the keeper had lost its record"
	case world.Scopes == nil:
		return Wait, "systemd has not said whether its scope exists"
	case world.Scopes[record.Scope]:
		return Wait, "its scope exists, and nothing records which process is its main one"
	}
	return CleanUp, "its start was cut short before it ran"
}

func decideUnrecorded(kept Kept) (Verb, string) {
	switch {
	case !kept.Released:
		return CleanUp, "its start was cut short before it ran"
	case kept.Exited && kept.Settled:
		return CleanUp, "its outcome is stored"
	}
	return Leave, "the agent has no record of its job"
}
