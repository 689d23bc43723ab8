package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
)

func (p *program) allocStopCommand() *cli.Command {
	return &cli.Command{
		Name:        "stop",
		Usage:       "Stop an allocation, and wait until its replacement runs",
		Description: "The stop costs no reschedule attempt. To have fewer allocations, use `holdfast job scale`.",
		ArgsUsage:   "ALLOC",
		Flags:       followFlags(noShutdownDelayFlag()),
		Action:      p.connected(allocStop),
	}
}

// allocStopResult is the JSON of `alloc stop`.
type allocStopResult struct {
	AllocID        string
	NextAllocation string `json:",omitempty"`
	Result         runState
	Reasons        []string
}

func allocStop(ctx context.Context, in *invocation) error {
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	alloc, _, err := in.findAllocAndTask(ctx)
	if err != nil {
		return err
	}
	if outcome := alloc.Holdfast.Outcome; outcome != "" && alloc.Holdfast.RescheduleAt.IsZero() {
		return fmt.Errorf("cannot stop allocation %s: it has ended already (%s)", in.id(alloc.ID), outcome)
	}
	m := in.newMonitor("replace an allocation of", object{kind: kindJob, id: alloc.JobID, namespace: alloc.Namespace})
	if err = cmp.Or(m.readSpec(ctx), m.begin(ctx)); err == nil {
		err = in.stopAlloc(ctx, alloc.ID, alloc.Namespace)
	}
	if err != nil {
		return fmt.Errorf("cannot stop allocation %s: %w", in.id(alloc.ID), whyEnded(err))
	}
	in.progress().Linef("Stopping allocation %s (%s).", in.id(alloc.ID), alloc.Name)

	end, next := verdict{state: runRegistered}, ""
	if !in.flags.Bool("detach") {
		end, err = m.wait(ctx, func(v runView) verdict {
			stopped, _ := v.alloc(alloc.ID)
			next = stopped.NextAllocation
			return v.judgeComebacks([]comeback{{allocID: alloc.ID}})
		})
	}
	if end.state == runStarted {
		in.progress().Linef("Allocation %s has stopped, and %s runs in its place.", in.id(alloc.ID), in.id(next))
	} else {
		err = m.conclude(end, err)
	}
	return cmp.Or(err, in.show(allocStopResult{alloc.ID, next, end.state, orEmpty(end.reasons)}, func() {}))
}

func (in *invocation) stopAlloc(ctx context.Context, id, namespace string) error {
	skipDelay := strconv.FormatBool(in.flags.Bool("no-shutdown-delay"))
	return in.agent.Put(ctx, client.NewRoute("/v1/allocation/"+url.PathEscape(id)+"/stop", namespace, "no_shutdown_delay", skipDelay), nil, nil)
}
