package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/wire"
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
	wire.Durability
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
	var durability wire.Durability
	if err = cmp.Or(m.readSpec(ctx), m.begin(ctx)); err == nil {
		durability, err = in.orderAllocStop(ctx, alloc.ID, alloc.Namespace)
	}
	if err != nil {
		return fmt.Errorf("cannot stop allocation %s: %w", in.id(alloc.ID), whyEnded(err))
	}
	in.progress().Linef("Stopping allocation %s (%s).", in.id(alloc.ID), alloc.Name)

	end, next := verdict{state: runRegistered}, ""
	switch {
	case in.flags.Bool("detach"):
	case durability.NotDurable != "": // no replacement can start on such a disk
		end, err = m.wait(ctx, func(v runView) verdict {
			if stopped, found := v.alloc(alloc.ID); found && !hasEnded(stopped) {
				return verdict{state: runWaiting}
			}
			return verdict{state: runRegistered}
		})
		if err == nil {
			in.progress().Linef("Allocation %s has stopped. Its replacement starts when the disk can be written.", in.id(alloc.ID))
		}
	default:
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
	return cmp.Or(err, in.show(allocStopResult{alloc.ID, next, end.state, orEmpty(end.reasons), durability}, func() {}))
}

func (in *invocation) stopAlloc(ctx context.Context, id, namespace string) error {
	_, err := in.orderAllocStop(ctx, id, namespace)
	return err
}

func (in *invocation) orderAllocStop(ctx context.Context, id, namespace string) (wire.Durability, error) {
	var answer wire.AllocStopped
	skipDelay := strconv.FormatBool(in.flags.Bool("no-shutdown-delay"))
	err := in.agent.Put(ctx, client.NewRoute("/v1/allocation/"+url.PathEscape(id)+"/stop", namespace, "no_shutdown_delay", skipDelay), nil, &answer)
	in.warnIfNotDurable("the stop of allocation "+in.id(id), answer.Durability)
	return answer.Durability, err
}
