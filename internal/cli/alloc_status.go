package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// recentEvents is how many events of each task are shown without -verbose.
const recentEvents = 10

func (p *program) allocStatusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "List the allocations, or show one with its tasks and their events",
		ArgsUsage: "[ALLOC]",
		Flags:     agentFlags(shortFlag(), templateFlag()),
		Action:    p.connected(allocStatus),
	}
}

func allocStatus(ctx context.Context, in *invocation) error {
	if len(in.args) == 0 {
		var allocs []wire.AllocationStub
		if _, err := in.agent.Get(ctx, client.NewRoute("/v1/allocations", in.namespaceOrAll()), &allocs); err != nil {
			return fmt.Errorf("cannot list the allocations: %w", err)
		}
		return in.show(orEmpty(allocs), func() { in.printAllocs(allocs) })
	}
	found, err := in.find(ctx, in.args[0], kindAlloc)
	if err != nil {
		return err
	}
	return showAlloc(ctx, in, found)
}

func showAlloc(ctx context.Context, in *invocation, found object) error {
	alloc, err := in.readAlloc(ctx, found)
	if err != nil {
		return err
	}
	return in.show(alloc, func() { printAlloc(in, alloc) })
}

func printAlloc(in *invocation, alloc *wire.Allocation) {
	now := time.Now()
	var fields render.Fields
	fields.Add("ID", alloc.ID)
	fields.Add("Name", alloc.Name)
	fields.Add("Namespace", alloc.Namespace)
	fields.Add("Job ID", alloc.JobID)
	if alloc.Job != nil {
		fields.Add("Job Version", strconv.FormatUint(valueOf(alloc.Job.Version), 10))
	}
	fields.Add("Node", qualified(in.id(alloc.NodeID), alloc.NodeName))
	fields.Add("Client Status", qualified(alloc.ClientStatus, alloc.ClientDescription))
	fields.Add("Desired Status", qualified(alloc.DesiredStatus, alloc.DesiredDescription))
	fields.Add("Outcome", alloc.Holdfast.Outcome)
	fields.Add("Created", render.Moment(unixNano(alloc.CreateTime), now))
	fields.Add("Modified", render.Moment(unixNano(alloc.ModifyTime), now))
	fields.Add("Reschedules", budget(alloc.Holdfast.ReschedulesUsed, alloc.Holdfast.ReschedulesAllowed))
	fields.Add("Reschedule At", render.Moment(alloc.Holdfast.RescheduleAt, now))
	fields.Add("Replaces", in.id(alloc.PreviousAllocation))
	fields.Add("Replaced By", in.id(alloc.NextAllocation))
	in.out.Fields(fields)

	for _, name := range taskNames(alloc) {
		in.out.Heading(fmt.Sprintf("Task %q", name))
		printTask(in, taskDetail(alloc.Holdfast, name), valueOf(alloc.TaskStates[name]), now)
	}
}

func printTask(in *invocation, task wire.Task, state api.TaskState, now time.Time) {
	var fields render.Fields
	fields.Add("State", cmp.Or(task.State, state.State, api.AllocClientStatusPending))
	fields.Add("Reason", task.Reason)
	shown := 1
	if !in.flags.Bool("short") {
		shown = recentEvents
		fields.Add("Last Outcome", task.Outcome)
		fields.Add("Scope", task.Scope)
		fields.Add("PID", unlessZero(task.PID))
		fields.Add("Started", render.Moment(cmp.Or(task.StartedAt, state.StartedAt), now))
		fields.Add("Reattached", render.Moment(task.ReattachedAt, now))
		fields.Add("Finished", render.Moment(state.FinishedAt, now))
		fields.Add("Restarts", strconv.Itoa(task.Restarts))
		fields.Add("Attempts", budget(task.AttemptsUsed, task.AttemptsAllowed))
		fields.Add("Interruptions", strconv.Itoa(task.Interruptions))
	}
	fields.Add("Next Try", render.Moment(task.NextTry, now))
	in.out.Fields(fields)

	var rows [][]string
	for _, event := range slices.Backward(state.Events) {
		if len(rows) < shown || in.verbose() {
			rows = append(rows, []string{render.Timestamp(unixNano(event.Time)), event.Type, eventText(event)})
		}
	}
	if len(rows) > 0 {
		in.out.Linef("")
		in.out.Table([]string{"Time", "Event", "Description"}, rows)
	}
}

func budget(used, allowed int) string {
	if allowed < 0 {
		return fmt.Sprintf("%d used, no limit", used)
	}
	return fmt.Sprintf("%d of %d used", used, allowed)
}
