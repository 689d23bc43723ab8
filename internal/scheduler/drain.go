package scheduler

import (
	"time"

	"holdfast/internal/state"
)

// CompleteDrains records the end of each drain that has nothing left to interrupt. That of an idle node ends
// with the write that begins it, and Nomad's monitor waits for a later one.
func CompleteDrains(view *state.View, now time.Time) state.Update {
	var update state.Update
	for id, row := range view.Controls {
		control := *row.Value
		if drain := control.Drain; drain != nil && drain.InForce && !drain.Cancelled && drain.Completed.IsZero() && !view.Draining(id) {
			control.Drain = new(*drain)
			control.Drain.Completed = now
			update.Add(state.PutControl(id, control).IfUnchanged(row.Modified))
		}
	}
	return update
}
