package events

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
	"holdfast/internal/wire"
)

func (t *Teller) node(node *model.Node) {
	emit := func(kind, what, message string) {
		t.emit(api.TopicNode, kind, node.ID, nil, []wire.Note{t.note(node.Name, what, message)})
	}
	by := cmp.Or(t.step.By, "an operator")
	if was, written := t.step.Nodes[node.ID]; written && was.Value == nil {
		emit(NodeRegistration, "Registered", "the node is new to the store")
	} else if written {
		emit(NodeRegistration, "Registered", "the node's description has changed")
	}

	control, wasDraining := t.view.Control(node.ID), t.draining[node.ID]
	was := control
	if row, written := t.step.Controls[node.ID]; written {
		was = *cmp.Or(row.Value, &model.Control{})
	}
	t.draining[node.ID] = t.view.Draining(node.ID)
	drain := control.Drain
	begun := drain != nil && (was.Drain == nil || !was.Drain.Since.Equal(drain.Since))
	if begun {
		emit(NodeDrain, "Drain", drain.Reason)
	}
	switch {
	case t.draining[node.ID] || !wasDraining && !begun:
	case drain.Cancelled:
		emit(NodeDrain, "Drain", "called off by "+by)
	default:
		emit(NodeDrain, "Drain", "complete")
	}
	switch {
	case begun || control.Ineligible == was.Ineligible:
	case control.Ineligible == "":
		emit(NodeEligibility, "Eligible", "made eligible by "+by)
	default:
		emit(NodeEligibility, "Ineligible", control.Ineligible)
	}
}
