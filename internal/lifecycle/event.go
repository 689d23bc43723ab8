package lifecycle

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// Event types that Nomad's api package does not name.
const (
	EventReattached  = "Reattached"
	EventInterrupted = "Interrupted"
	EventUnkillable  = "Unkillable"
	EventUnhealthy   = "Alloc Unhealthy"
	EventLogsDropped = "Logs Dropped"
	EventExec        = "Exec"
	EventOutside     = "Outside Action"
)

// As many as Nomad keeps.
const maxEvents = 10

// Event is something that happened to a task. Its message is also what the journal and status say.
type Event struct {
	Type    string
	Time    time.Time
	Message string
	// Exit is set on a run's end.
	Exit      *ExitDetail   `json:",omitempty"`
	Delay     time.Duration `json:",omitempty"`
	FailsTask bool          `json:",omitempty"`
}

// ExitDetail is a run's end in Nomad's terms.
type ExitDetail struct {
	// Code is 128+n after signal n, and -1 if unknown.
	Code      int
	Signal    syscall.Signal `json:",omitempty"`
	OOMKilled bool           `json:",omitempty"`
}

// TaskEvent is an Event with its task.
type TaskEvent struct {
	Task string
	Event
}

// emit records an event that becomes the task's reason.
func (m *Machine) emit(task *Task, event Event) {
	m.Note(task, event)
	task.Reason = event.Message
}

// Note records an event that changes nothing.
func (m *Machine) Note(task *Task, event Event) {
	if event.Time.IsZero() {
		event.Time = m.Now
	}
	kept := task.Events
	if last := len(kept) - 1; last >= 0 && event.Type == EventReattached && kept[last].Type == EventReattached {
		kept = kept[:last] // or agent restarts would push out the task's own history
	}
	if oldest := slices.IndexFunc(kept, func(e Event) bool { return e.Type == EventExec }); oldest >= 0 && event.Type == EventExec && len(kept) >= maxEvents {
		kept = slices.Concat(kept[:oldest], kept[oldest+1:]) // nor should sessions
	}
	// A new slice, since clones share the old one.
	task.Events = slices.Concat(kept[max(0, len(kept)-maxEvents+1):], []Event{event})
	m.Events = append(m.Events, TaskEvent{Task: task.Name, Event: event})
	m.Changed = true
}

// Visited records that someone has run a command inside the task.
func (m *Machine) Visited(task *Task, command, by string) {
	m.Note(task, Event{Type: EventExec, Message: fmt.Sprintf("%q run inside the task by %s", command, by)})
}

// Dropped takes in the keeper's count of a run's output that could not be written.
func (m *Machine) Dropped(task *Task, total uint64) {
	if run := task.Run; run != nil && total > run.DroppedBytes {
		m.Note(task, Event{Type: EventLogsDropped, Message: fmt.Sprintf(
			"%d bytes of output could not be written, so the logs have a gap; the keeper's journal has the cause", total-run.DroppedBytes)})
		task.DroppedBytes += total - run.DroppedBytes
		run.DroppedBytes = total
	}
}
