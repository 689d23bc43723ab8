package lifecycle

import "time"

// RestartPolicy is a job's restart block.
type RestartPolicy struct {
	Attempts        int
	Interval, Delay time.Duration
	// KeepTrying is mode "delay": with no attempt left, wait for the next interval.
	KeepTrying bool
}

// Budget counts a task's restarts in the current interval.
type Budget struct {
	Since time.Time
	Used  int
}

// UsedAt is the number of attempts that still count at that time.
func (b Budget) UsedAt(policy RestartPolicy, now time.Time) int {
	if now.After(b.Since.Add(policy.Interval)) {
		return 0
	}
	return b.Used
}

// charge spends an attempt, and returns how long to wait. It returns false if the task must fail.
// A jitter between 0 and 1 adds up to a quarter to the delay, as in Nomad.
func (b *Budget) charge(policy RestartPolicy, now time.Time, jitter float64) (time.Duration, bool) {
	if now.After(b.Since.Add(policy.Interval)) {
		*b = Budget{Since: now}
	}
	if b.Used < policy.Attempts {
		b.Used++
		return policy.Delay + time.Duration(jitter*float64(policy.Delay)/4), true
	}
	return b.Since.Add(policy.Interval).Sub(now), policy.KeepTrying
}
