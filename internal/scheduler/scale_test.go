package scheduler_test

import (
	"runtime"
	"strconv"
	"testing"

	"holdfast/internal/jobspec"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler/schedulertest"
)

// rollOut places a job and then as many canaries, and returns the bytes that the two plans allocated.
func rollOut(t schedulertest.T, count int) (allocated uint64) {
	machine := node("a")
	machine.CPU, machine.MemoryMB, machine.MaxPort = 1<<30, 1<<30, 45000
	c, web := schedulertest.New(t, machine), job{Count: count, InGroup: dynamicPort + block("update", "canary = "+strconv.Itoa(count))}
	for ; web.Release < 2; web.Release++ {
		c.Apply(orders.Register(c.View(), web.Spec(t), c.Origin()))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		plan := c.Plans()[0]
		runtime.ReadMemStats(&after)
		allocated += after.TotalAlloc - before.TotalAlloc
		c.Apply(plan.Update, nil)
	}
	equal(t, "live allocations", len(c.Live(web)), 2*count)
	return allocated
}

// Memory stands in for time, which a busy machine would blur.
func TestPlanningGrowsInStepWithTheCount(t *testing.T) {
	if small, large := rollOut(t, 200), rollOut(t, 2000); large > 15*small {
		t.Errorf("ten times the count takes %d bytes against %d", large, small)
	}
}

func BenchmarkRollOutOfTheLargestJob(b *testing.B) {
	for b.Loop() {
		rollOut(b, jobspec.MaxCount)
	}
}
