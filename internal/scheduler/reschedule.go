package scheduler

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
)

// An unlimited policy needs only enough history to work out the next delay.
const keptReschedules = 5

// Budget is where a place stands with its reschedule policy.
type Budget struct {
	// Used of Allowed attempts count at present. Allowed is -1 if there is no limit.
	Used, Allowed int
	// At is when the failed allocation is replaced. It is zero if that will not happen.
	At    time.Time
	delay time.Duration
}

// RescheduleBudget applies a policy, which may be nil, to an allocation. end is nil while it runs.
func RescheduleBudget(policy *api.ReschedulePolicy, alloc *model.Alloc, end *lifecycle.End, now time.Time) Budget {
	if policy == nil {
		return Budget{}
	}
	if end != nil {
		now = end.At
	}
	budget := Budget{Used: len(alloc.Reschedules), Allowed: -1}
	if !*policy.Unlimited {
		budget.Allowed, budget.Used = *policy.Attempts, 0
		for _, earlier := range alloc.Reschedules {
			if now.Sub(earlier.At) < *policy.Interval {
				budget.Used++
			}
		}
	}
	if end == nil || !end.Outcome.Charged() || end.WorkDone || budget.Allowed >= 0 && budget.Used >= budget.Allowed {
		return budget
	}
	budget.delay = nextDelay(policy, alloc.Reschedules, end.At)
	budget.At = end.At.Add(budget.delay)
	if end.AfterBoot {
		budget.At = end.At
	}
	return budget
}

func nextDelay(policy *api.ReschedulePolicy, history []model.Reschedule, failed time.Time) time.Duration {
	first, ceiling := *policy.Delay, *policy.MaxDelay
	if len(history) == 0 {
		return first
	}
	last := history[len(history)-1]
	var delay time.Duration
	switch *policy.DelayFunction {
	case "exponential":
		delay = 2 * last.Delay
	case "fibonacci":
		delay = first
		if len(history) > 1 {
			// After the series has started over, its second member is the first again.
			if before := history[len(history)-2].Delay; before <= last.Delay {
				delay = before + last.Delay
			}
		}
	default:
		return first
	}
	if ceiling > 0 && delay > ceiling {
		if failed.Sub(last.At) > ceiling {
			return first // it ran well for longer than the longest delay
		}
		return ceiling
	}
	return max(delay, first)
}

// charged returns the history that the failed allocation's replacement starts with.
func (b Budget) charged(failed *model.Alloc, now time.Time) []model.Reschedule {
	history := failed.Reschedules
	history = history[max(0, len(history)-max(b.Allowed, keptReschedules)+1):]
	return append(slices.Clone(history), model.Reschedule{At: now, Alloc: failed.ID, Node: failed.Node, Delay: b.delay})
}
