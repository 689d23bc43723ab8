package node

import (
	"fmt"
	"time"

	"holdfast/internal/lifecycle"
	"holdfast/internal/pace"
	"holdfast/internal/scopelog"
)

const (
	// How long the journal gets to say what systemd did. The run's successor waits for it.
	journalPatience = 3 * time.Second
	// How long systemd gets to finish writing it down.
	barrierPatience = 500 * time.Millisecond
)

// inquiry is a question about a run that ended without holdfast's signal.
type inquiry struct {
	run      lifecycle.Run
	answer   *lifecycle.Outside
	answered chan struct{}
}

// investigate returns false if the agent ends first.
func (n *Node) investigate(run lifecycle.Run) (lifecycle.Outside, bool) {
	i := inquiry{run: run, answer: new(lifecycle.Outside), answered: make(chan struct{})}
	n.inquiries.Put(i)
	if !pace.Await(n.ctx, i.answered) {
		return lifecycle.Outside{}, false
	}
	return *i.answer, n.ctx.Err() == nil
}

// answerInquiries reads the journal once for all the runs that have ended since it last did.
func (n *Node) answerInquiries() {
	for pace.Await(n.ctx, n.inquiries.Ready()) {
		if inquiries := n.inquiries.Take(); len(inquiries) > 0 {
			actions := n.readScopeLog(inquiries)
			for _, i := range inquiries {
				*i.answer = lifecycle.Outside(actions[i.run.Scope])
				close(i.answered)
			}
		}
	}
}

func (n *Node) readScopeLog(inquiries []inquiry) map[string]scopelog.Actions {
	scopes := make([]string, len(inquiries))
	for i, inquiry := range inquiries {
		scopes[i] = inquiry.run.Scope
	}
	// systemd does one thing at a time, so once it has answered anything, it has logged what it did before.
	ctx, cancel := pace.WithTimeout(n.ctx, barrierPatience)
	_, _ = n.Systemd.SliceCgroup(ctx, n.Instance.Slice())
	cancel()
	ctx, cancel = pace.WithTimeout(n.ctx, journalPatience)
	defer cancel()
	actions, err := n.Host.ScopeLog(ctx, scopes)
	if err != nil && n.ctx.Err() == nil {
		n.Log.Warn(fmt.Sprintf("cannot tell whether %d ended tasks were stopped from outside, so their exits count as their own: %v", len(scopes), err))
	}
	return actions
}
