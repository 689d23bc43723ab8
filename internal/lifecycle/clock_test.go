package lifecycle

import (
	"testing"
	"time"
)

// The rig's times have no monotonic reading, like those that a new agent finds in its records.
func TestNoWaitTakesHoursAfterTheClockIsSetBack(t *testing.T) {
	r := running(t, service(task("app", Main)))
	r.now = r.now.Add(-5 * time.Hour)
	r.advance()
	equal(t, "verdict", r.verdict(trial()), "-4h59m50s healthy: it has been well for the min_healthy_time of 10s")

	r.exit("app", 1)
	r.now = r.now.Add(-5 * time.Hour)
	r.advance()
	app := r.group.Task("app")
	equal(t, "the phase", app.Phase, Restarting)
	equal(t, "the wait", app.NextTry.Sub(r.now), r.policy.Tasks[0].Restart.Delay*5/4)
}
