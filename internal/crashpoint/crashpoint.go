// Package crashpoint names the steps of starting and stopping a task, so that tests can crash a program at each.
// Without the build tag crashpoints, a point compiles to nothing.
package crashpoint

// Point is the moment just after a step. Its name begins with the program that passes it.
type Point string

// The steps of a start, and then those of an end.
const (
	Planned       Point = "agent-planned"
	Assigned      Point = "agent-assigned"
	IntentStored  Point = "agent-intent-stored"
	FoldersMade   Point = "agent-folders-made"
	GateForked    Point = "keeper-gate-forked"
	GateRecorded  Point = "keeper-gate-recorded"
	GateWaiting   Point = "agent-gate-waiting"
	ScopeMade     Point = "agent-scope-made"
	ReleaseStored Point = "keeper-release-stored"
	GateOpened    Point = "keeper-gate-opened"
	Released      Point = "agent-released"

	StopAssigned  Point = "agent-stop-assigned"
	StopReceived  Point = "keeper-stop-received"
	StopHandedOn  Point = "agent-stop-handed-on"
	Signalled     Point = "keeper-signalled"
	TimedOut      Point = "keeper-timed-out"
	ExitSeen      Point = "keeper-exit-seen"
	ExitRecorded  Point = "keeper-exit-recorded"
	ExitHeard     Point = "agent-exit-heard"
	Emptied       Point = "agent-emptied"
	OutcomeStored Point = "agent-outcome-stored"
	Forgotten     Point = "agent-forgotten"
)

// All lists the points in order.
func All() []Point {
	return []Point{
		Planned, Assigned, IntentStored, FoldersMade, GateForked, GateRecorded, GateWaiting, ScopeMade, ReleaseStored, GateOpened, Released,
		StopAssigned, StopReceived, StopHandedOn, Signalled, TimedOut, ExitSeen, ExitRecorded, ExitHeard, Emptied, OutcomeStored, Forgotten,
	}
}

// File arms the point for one crash, which removes it.
func (p Point) File() string { return "/run/holdfast-crash-" + string(p) }
