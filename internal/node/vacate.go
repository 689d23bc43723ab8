package node

import (
	"maps"
	"slices"
	"time"

	"holdfast/internal/keeper"
	"holdfast/internal/lifecycle"
	"holdfast/internal/pace"
)

const (
	// Poststop tasks have no timeout of their own, and a shutdown must end.
	poststopLimit = time.Minute
	// How long a node that is leaving waits for a keeper that it cannot reach.
	vacatePatience = 2 * keeperPatience
)

// Departure is the terms on which a node empties itself before its agent exits.
type Departure struct {
	Reason string
	// BatchGrace is how long batch work gets to finish. With none, it is a plain stop.
	BatchGrace time.Duration
	// KeepSystemJobs leaves the tasks of system jobs running.
	KeepSystemJobs bool
}

type vacating struct {
	evacuation
	// strays is the link on which the runs without a record were told to stop.
	strays *keeperLink
	done   chan struct{}
}

// Vacate interrupts all work. The channel is closed once its processes are gone, as far as they can be ended.
// Nothing starts afterwards, nor at all if it is called before Run. The work is owed: the next agent starts it again.
func (n *Node) Vacate(departure Departure) <-chan struct{} {
	done := make(chan struct{})
	hold := lifecycle.Hold{Reason: departure.Reason, Since: pace.Now(), BatchGrace: departure.BatchGrace, PoststopLimit: poststopLimit}
	n.post(func() {
		n.vacating = &vacating{evacuation: evacuation{hold: hold, keepSystemJobs: departure.KeepSystemJobs}, done: done}
		n.touchAll()
	})
	return done
}

// vacated reports whether waiting for the allocation any longer would be of no use.
func (n *Node) vacated(a *allocation) bool {
	if a.Group.Vacated() {
		return true
	} else if a.unverified {
		return n.keeperGivenUp()
	}
	for _, task := range a.Group.Tasks {
		if task.Run == nil || task.Run.Unkillable {
			continue
		}
		live := a.runs[task.Run.ID]
		if live == nil || task.Phase != lifecycle.Starting || !live.stuck && (live.launch != launchDue || n.saver.err == nil) {
			return false
		}
	}
	return true
}

func (n *Node) keeperGivenUp() bool {
	return n.vacating != nil && n.link == nil && pace.Now().Sub(n.vacating.hold.Since) > vacatePatience
}

func (n *Node) finishVacating() {
	v := n.vacating
	if v == nil || v.done == nil {
		return
	}
	if straysLeft := n.stopStrays(); straysLeft || !v.systemTurn || n.link == nil && !n.keeperGivenUp() {
		return
	}
	if n.awaits(&v.evacuation) {
		return
	}
	close(v.done)
	v.done = nil
}

// stopStrays stops the runs that the keeper started and whose records are lost, and reports whether any is left.
func (n *Node) stopStrays() (left bool) {
	v, link := n.vacating, n.link
	if link == nil {
		return false
	}
	for _, scope := range slices.Sorted(maps.Keys(n.strays)) {
		s := n.strays[scope]
		seen, kept := link.kept[s.run]
		if !kept || seen.Exit != nil || seen.Stop != nil && seen.Stop.Killed {
			continue
		}
		left = true
		if v.strays != link {
			n.stops = append(n.stops, keeper.StopOrder{
				Run: s.run, Signal: seen.KillSignal, Timeout: seen.KillTimeout, Outcome: string(lifecycle.Interrupted), Reason: v.hold.Reason,
			})
		}
	}
	v.strays = link
	n.sendStops()
	return left
}
