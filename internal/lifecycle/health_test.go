package lifecycle

import (
	"testing"
	"time"
)

func trial() Trial {
	return Trial{Deployment: "first", MinHealthyTime: 10 * time.Second, Deadline: time.Minute}
}

// verdict judges whenever the machine asks to, until it has no more to wait for.
func (r *rig) verdict(trial Trial) string {
	for {
		wake := r.decide(func(m *Machine) { m.Judge(trial) }).Wake
		if wake.IsZero() {
			return r.now.Sub(epoch).String() + " " + string(r.group.Health.Verdict) + ": " + r.group.Health.Reason
		}
		r.wait(wake.Sub(r.now))
	}
}

func TestVerdicts(t *testing.T) {
	const well = " healthy: it has been well for the min_healthy_time of 10s"
	const late = " unhealthy: not healthy within the healthy_deadline of 1m0s: "
	for name, story := range map[string]struct {
		prepare func(*rig, *Trial)
		want    string
	}{
		"it runs":                   {func(*rig, *Trial) {}, "10s" + well},
		"its checks pass late":      {func(_ *rig, t *Trial) { t.ChecksPassing = epoch.Add(7 * time.Second) }, "17s" + well},
		"a restart begins anew":     {func(r *rig, _ *Trial) { r.exit("app", 1); r.wait(10 * time.Second) }, "20s" + well},
		"a check fails":             {func(_ *rig, t *Trial) { t.FailingCheck = "ping fails" }, "1m0s" + late + "ping fails"},
		"a new agent gets its time": {func(_ *rig, t *Trial) { t.FailingCheck, t.NotBefore = "ping fails", epoch.Add(time.Hour) }, "1h0m0s" + late + "ping fails"},
		"a drain is no failure":     {func(r *rig, _ *Trial) { r.hold(0) }, "0s : it has yet to start"},
		"a stop is no failure":      {func(r *rig, _ *Trial) { r.stop(jobStop) }, "0s : job stopped"},
		"giving up is one, at once": {func(r *rig, _ *Trial) { noAttempts(&r.policy.Tasks[0]); r.exit("app", 1) }, `0s unhealthy: task "app" gave up: exited with code 1; its restart policy allows no attempts`},
	} {
		t.Run(name, func(t *testing.T) {
			r, trial := running(t, service(task("app", Main), task("migrate", Prestart))), trial()
			r.exit("migrate", 0)
			story.prepare(r, &trial)
			equal(t, "verdict", r.verdict(trial), story.want)
		})
	}
}

func TestAVerdictStandsUntilTheNextDeployment(t *testing.T) {
	r, trial := running(t, service(task("app", Main))), trial()
	first := r.verdict(trial)
	trial.FailingCheck = "ping fails"
	equal(t, "verdict", r.verdict(trial), first)
	trial.Deployment = "second"
	equal(t, "verdict", r.verdict(trial), "1m10s unhealthy: not healthy within the healthy_deadline of 1m0s: ping fails")
}
