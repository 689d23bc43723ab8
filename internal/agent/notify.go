package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"holdfast/internal/mailbox"
	"holdfast/internal/node"
	"holdfast/internal/sdnotify"
)

const (
	// A burst of changes costs systemd a few status lines, not one for each.
	statusInterval = 250 * time.Millisecond
	// While the loop works on a stop, systemd's timeout is kept this far off.
	extendBy, extendEvery = 30 * time.Second, 5 * time.Second
)

// notifier talks to systemd from a goroutine of its own, since a frozen systemd blocks the sender.
type notifier struct {
	states *mailbox.Box[string]
	counts *mailbox.Box[node.Counts]
	done   chan struct{}
}

func newNotifier() *notifier {
	n := &notifier{states: mailbox.New[string](), counts: mailbox.New[node.Counts](), done: make(chan struct{})}
	go n.run()
	return n
}

func (n *notifier) run() {
	counted := n.counts.Ready()
	var rested <-chan time.Time
	for {
		select {
		case <-n.states.Ready():
		case <-counted:
			counted, rested = nil, time.After(statusInterval)
		case <-rested:
			counted = n.counts.Ready()
		case <-n.done:
			return
		}
		states := n.states.Take()
		if all := n.counts.Take(); len(all) > 0 {
			states = append(states, "STATUS="+describeCounts(all[len(all)-1]))
		}
		if len(states) > 0 {
			_ = sdnotify.Send(strings.Join(states, "\n")) // systemd's own timeouts report a notice that is lost
		}
	}
}

func (n *notifier) close() { close(n.done) }

func (n *notifier) counted(counts node.Counts) { n.counts.Put(counts) }

func (n *notifier) ready() { n.states.Put(daemon.SdNotifyReady) }

// feedWatchdog vouches for the node's loop, not merely for the process.
func (n *notifier) feedWatchdog(ctx context.Context, loop *node.Node) {
	if limit, err := daemon.SdWatchdogEnabled(false); err == nil && limit > 0 {
		n.whileAlive(ctx, loop, limit/3, daemon.SdNotifyWatchdog)
	}
}

func (n *notifier) extendTimeout(ctx context.Context, loop *node.Node) {
	n.whileAlive(ctx, loop, extendEvery, extension())
}

func extension() string { return fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", extendBy.Microseconds()) }

func (n *notifier) whileAlive(ctx context.Context, loop *node.Node, interval time.Duration, state string) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if _, err := loop.Count(ctx); err != nil {
			return
		}
		n.states.Put(state)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func describeCounts(counts node.Counts) string {
	text := tasks(counts.Running) + " running"
	for _, part := range []struct {
		count int
		state string
	}{{counts.Starting, "starting"}, {counts.Stopping, "stopping"}, {counts.Waiting, "waiting"}} {
		if part.count > 0 {
			text += fmt.Sprintf(", %d %s", part.count, part.state)
		}
	}
	return text
}
