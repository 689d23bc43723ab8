package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// taskEvent is an event with the task that it belongs to.
type taskEvent struct {
	allocID, allocName, task string
	at                       int64
	kind, text               string
}

// eventLog tells new task events from those that were there before. It compares no clocks.
type eventLog map[taskEvent]bool

// add returns the events of allocs that it has not seen before, oldest first.
func (seen eventLog) add(allocs []wire.AllocationStub) []taskEvent {
	var fresh []taskEvent
	for _, alloc := range allocs {
		for task, state := range alloc.TaskStates {
			for _, e := range valueOf(state).Events {
				event := taskEvent{alloc.ID, alloc.Name, task, e.Time, e.Type, eventText(e)}
				if !seen[event] {
					seen[event] = true
					fresh = append(fresh, event)
				}
			}
		}
	}
	slices.SortStableFunc(fresh, func(a, b taskEvent) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.allocName, b.allocName), cmp.Compare(a.task, b.task))
	})
	return fresh
}

// progress is where a monitor speaks. With -json, stdout is kept for the result.
func (in *invocation) progress() *render.Printer {
	if in.json() {
		return in.notes
	}
	return in.out
}

func (in *invocation) printEvents(events []taskEvent) {
	for _, event := range events {
		in.live.Lift()
		text := event.kind
		if event.text != "" {
			text += ": " + event.text
		}
		in.progress().Linef("%s  %s  %s  %s  %s", time.Unix(0, event.at).Format(time.TimeOnly), in.id(event.allocID), event.allocName, event.task, text)
	}
}

// allocsRoute lists allocations whether or not their job still exists.
func allocsRoute(namespace string) client.Route {
	return client.NewRoute("/v1/allocations", namespace)
}

func allocsOf(allocs []wire.AllocationStub, jobs ...object) []wire.AllocationStub {
	return slices.DeleteFunc(allocs, func(alloc wire.AllocationStub) bool {
		return !slices.ContainsFunc(jobs, func(job object) bool { return job.id == alloc.JobID && job.namespace == alloc.Namespace })
	})
}

// allocsBefore reads what jobs have before they are changed, so that a monitor shows only what follows.
func (in *invocation) allocsBefore(ctx context.Context, namespace string, jobs ...object) ([]wire.AllocationStub, error) {
	var allocs []wire.AllocationStub
	_, err := in.agent.Get(ctx, allocsRoute(namespace), &allocs)
	return allocsOf(allocs, jobs...), err
}
