package orders

import (
	"errors"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/state"
)

// ErrNoNode is in Nomad's words.
var ErrNoNode = errors.New("node not found")

func editControl(view *state.View, id string, edit func(*model.Control) error) (state.Update, error) {
	if view.Nodes[id].Value == nil {
		return state.Update{}, ErrNoNode
	}
	control := view.Control(id)
	if control.Drain != nil {
		control.Drain = new(*control.Drain)
	}
	var update state.Update
	err := edit(&control)
	update.Add(state.PutControl(id, control).IfUnchanged(view.Controls[id].Modified))
	return update, err
}

// Drain begins a drain or, given no terms, ends one.
func Drain(view *state.View, id string, request api.NodeUpdateDrainRequest, origin Origin) (state.Update, error) {
	return editControl(view, id, func(control *model.Control) error {
		if terms := request.DrainSpec; terms != nil {
			control.Ineligible = "drained by " + origin.By
			control.Drain = &model.Drain{
				Reason: "node drain ordered by " + origin.By, Since: origin.Now, Updated: origin.Now,
				Deadline: terms.Deadline, IgnoreSystemJobs: terms.IgnoreSystemJobs, Meta: request.Meta, InForce: true,
			}
			return nil
		}
		if view.Draining(id) {
			control.Drain.Cancelled, control.Drain.Updated = true, origin.Now
		}
		if request.MarkEligible {
			reopen(control)
		}
		return nil
	})
}

// SetEligible lets a node take new work, or keeps it from doing so.
func SetEligible(view *state.View, id string, eligible bool, origin Origin) (state.Update, error) {
	return editControl(view, id, func(control *model.Control) error {
		switch {
		case eligible && view.Draining(id):
			return refuse("the node is being drained; call that off with: holdfast node drain -disable %s", id[:8])
		case eligible:
			reopen(control)
		case control.Ineligible == "":
			control.Ineligible = "cordoned by " + origin.By
		}
		return nil
	})
}

func reopen(control *model.Control) {
	if control.Ineligible = ""; control.Drain != nil {
		control.Drain.InForce = false
	}
}
