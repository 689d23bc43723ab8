package node

import (
	"context"
	"fmt"
	"time"

	"holdfast/internal/lifecycle"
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
	run    lifecycle.Run
	answer chan<- lifecycle.Outside
}

// investigate returns false if the agent ends first.
func (n *Node) investigate(run lifecycle.Run) (lifecycle.Outside, bool) {
	answer := make(chan lifecycle.Outside, 1)
	n.inquiries.Put(inquiry{run: run, answer: answer})
	select {
	case outside := <-answer:
		return outside, n.ctx.Err() == nil
	case <-n.ctx.Done():
		return lifecycle.Outside{}, false
	}
}

// answerInquiries reads the journal once for all the runs that have ended since it last did.
func (n *Node) answerInquiries() {
	for {
		select {
		case <-n.inquiries.Ready():
		case <-n.ctx.Done():
			return
		}
		if inquiries := n.inquiries.Take(); len(inquiries) > 0 {
			actions := n.readScopeLog(inquiries)
			for _, i := range inquiries {
				i.answer <- lifecycle.Outside(actions[i.run.Scope])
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
	ctx, cancel := context.WithTimeout(n.ctx, barrierPatience)
	_, _ = n.Systemd.SliceCgroup(ctx, n.Instance.Slice())
	cancel()
	ctx, cancel = context.WithTimeout(n.ctx, journalPatience)
	defer cancel()
	actions, err := scopelog.Read(ctx, n.Instance.User, scopes)
	if err != nil && n.ctx.Err() == nil {
		n.Log.Warn(fmt.Sprintf("cannot tell whether %d ended tasks were stopped from outside, so their exits count as their own: %v", len(scopes), err))
	}
	return actions
}
