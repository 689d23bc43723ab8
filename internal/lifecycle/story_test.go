package lifecycle

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"holdfast/internal/keeper"
)

var (
	jobStop   = Order{Outcome: Stopped, Reason: "job stopped"}
	allocStop = Order{Outcome: Interrupted, Reason: "allocation stopped", Requested: true}
)

type option func(*TaskPolicy)

func leader(t *TaskPolicy)     { t.Leader = true }
func sidecar(t *TaskPolicy)    { t.Sidecar = true }
func noAttempts(t *TaskPolicy) { t.Restart.Attempts = 0 }

// task has 5 s to stop, and two attempts a minute, 10 s apart.
func task(name string, role Role, options ...option) TaskPolicy {
	policy := TaskPolicy{
		Name: name, Role: role, KillSignal: syscall.SIGINT, KillTimeout: 5 * time.Second,
		Restart: RestartPolicy{Attempts: 2, Interval: time.Minute, Delay: 10 * time.Second},
	}
	for _, option := range options {
		option(&policy)
	}
	return policy
}

func service(tasks ...TaskPolicy) Policy { return Policy{Tasks: tasks} }
func batch(tasks ...TaskPolicy) Policy   { return Policy{Batch: true, Tasks: tasks} }

// running returns a rig whose first stage has started.
func running(t *testing.T, policy Policy) *rig {
	r := newRig(t, policy)
	r.settle()
	r.effects = nil
	return r
}

func (r *rig) stop(order Order) {
	r.conditions.Stop = &order
	r.settle()
}

func (r *rig) hold(grace time.Duration) {
	r.conditions.Hold = &Hold{Reason: "drain", Since: r.now, BatchGrace: grace}
	r.settle()
}

func (r *rig) release() {
	r.conditions.Hold = nil
	r.settle()
}

func (r *rig) restartGroup(all bool) {
	r.restartedAll = all
	r.decide(func(m *Machine) { equal(r.t, "refusal", m.RestartGroup(all, "asked"), nil) })
	r.settle()
}

func TestHowARunEndsAndWhatItCosts(t *testing.T) {
	exit := func(exit keeper.Exit) func(*rig) { return func(r *rig) { r.exitWith("app", exit) } }
	afterSignal := func(stop func(*rig), code int) func(*rig) {
		return func(r *rig) {
			r.stubborn["app"] = true
			stop(r)
			r.exit("app", code)
		}
	}
	beforeSignal := func(stop func(*rig), code int) func(*rig) {
		return func(r *rig) {
			r.policy.ShutdownDelay = time.Second
			stop(r)
			r.exit("app", code)
		}
	}
	stop, drain := func(r *rig) { r.stop(jobStop) }, func(r *rig) { r.hold(0) }
	for name, story := range map[string]struct {
		policy func(...TaskPolicy) Policy
		event  func(*rig)
		want   string
	}{
		"batch exits 0":          {batch, exit(keeper.Exit{}), "succeeded, code 0, 0 charged, stays down"},
		"batch exits 7":          {batch, exit(keeper.Exit{Code: 7}), "failed, code 7, 1 charged, back at 10s"},
		"a service exits 0":      {service, exit(keeper.Exit{}), "failed, code 0, 1 charged, back at 10s"},
		"killed from outside":    {batch, exit(keeper.Exit{Signal: syscall.SIGKILL}), "failed, code 137, 1 charged, back at 10s"},
		"the exit is lost":       {batch, exit(keeper.Exit{Unknown: true}), "unknown, code -1, 1 charged, back at 10s"},
		"power cut":              {batch, (*rig).reboot, "unknown, code -1, 1 charged, back at 0s"},
		"check_restart":          {service, func(r *rig) { r.decide(func(m *Machine) { m.FailCheck(nil, "check") }) }, "failed, code 0, 1 charged, back at 10s"},
		"restart by an operator": {batch, func(r *rig) { r.restartGroup(false) }, "interrupted, code 0, 0 charged, back at 0s"},
		"alloc stop":             {batch, func(r *rig) { r.stop(allocStop) }, "interrupted, code 0, 0 charged, stays down"},
		"drain, then exit 0":     {batch, afterSignal(drain, 0), "interrupted, code 0, 0 charged, back at 0s"},
		"drain, then exit 1":     {batch, afterSignal(drain, 1), "interrupted, code 1, 0 charged, back at 0s"},
		"job stop, then exit 0":  {batch, afterSignal(stop, 0), "stopped, code 0, 0 charged, stays down"},
		"exit 0 before a signal": {batch, beforeSignal(drain, 0), "succeeded, code 0, 0 charged, stays down"},
		"exit 1 before a drain":  {batch, beforeSignal(drain, 1), "failed, code 1, 0 charged, back at 0s"},
		"exit 1 before a stop":   {service, beforeSignal(stop, 1), "failed, code 1, 0 charged, stays down"},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, story.policy(task("app", Main)))
			story.event(r)
			r.settle()
			r.release()
			r.wait(30 * time.Second)
			app, fate := r.group.Task("app"), "stays down"
			if app.Phase == Running {
				fate = fmt.Sprint("back at ", app.StartedAt.Sub(epoch))
			}
			equal(t, "result", fmt.Sprintf("%s, code %d, %d charged, %s", app.Outcome, app.ExitCode, app.Budget.Used, fate), story.want)
		})
	}
}

func TestOnlyTheKernelsEvidenceMakesAnOOMKill(t *testing.T) {
	policy := TaskPolicy{MemoryLimitMB: 64}
	equal(t, "exit 137", describeExit(keeper.Exit{Code: 137}, policy), "exited with code 137")
	equal(t, "OOM", describeExit(keeper.Exit{Signal: syscall.SIGKILL, OOMKilled: true}, policy),
		"killed by SIGKILL (signal 9); OOM killed: the kernel ended a process of the task for lack of memory (limit 64 MiB)")
}

func TestAStopGoesDelayLeaderOthersSidecarsPoststop(t *testing.T) {
	policy := service(task("sweep", Poststop), task("proxy", Prestart, sidecar), task("worker", Main), task("web", Main, leader))
	policy.ShutdownDelay, policy.Tasks[2].ShutdownDelay = 2*time.Second, time.Second
	for name, meanwhile := range map[string]func(*rig){"undisturbed": func(*rig) {}, "with an agent crash": (*rig).crash} {
		t.Run(name, func(t *testing.T) {
			r := running(t, policy)
			r.stubborn["web"], r.stubborn["proxy"] = true, true
			r.stop(jobStop)
			r.wait(3 * time.Second)
			meanwhile(r)
			r.wait(time.Minute)
			r.expect("2s signal web", "7s kill web", "8s signal worker", "8s signal proxy", "13s kill proxy", "13s start sweep")
			equal(t, "end while the poststop task runs", r.group.End, nil)
			r.exit("sweep", 0)
			r.expectEnd(Stopped, "job stopped")
		})
	}
	r := running(t, policy)
	r.stop(Order{Outcome: Stopped, Reason: "job stopped", NoDelay: true})
	r.expect("0s signal web", "0s signal worker", "0s signal proxy", "0s start sweep")
}

func withHooks(kind func(...TaskPolicy) Policy) Policy {
	return kind(task("sweep", Poststop), task("announce", Poststart), task("app", Main), task("migrate", Prestart))
}

func TestHooksRunInStagesAndAgainOnlyForAFreshStart(t *testing.T) {
	for name, story := range map[string]struct {
		event func(*rig)
		want  []string
	}{
		"agent restart":     {(*rig).crash, nil},
		"the task fails":    {func(r *rig) { r.exit("app", 1) }, []string{"10s start app"}},
		"restart":           {func(r *rig) { r.restartGroup(false) }, []string{"0s signal app", "0s start app"}},
		"restart all tasks": {func(r *rig) { r.restartGroup(true) }, []string{"0s signal app", "0s start migrate"}},
		"reboot":            {(*rig).reboot, []string{"0s start migrate"}},
		"drain and return":  {func(r *rig) { r.hold(0); r.exit("sweep", 0); r.release() }, []string{"0s signal app", "0s start sweep", "0s start migrate"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withHooks(service))
			r.settle()
			r.expect("0s start migrate")
			equal(t, "reason", r.group.Task("app").Reason, `waiting for prestart task "migrate" to finish`)
			r.exit("migrate", 0)
			r.expect("0s start app", "0s start announce")
			r.exit("announce", 0)
			story.event(r)
			r.wait(time.Minute)
			r.expect(story.want...)
		})
	}
}

func TestAfterABootNoTaskOvertakesTheHooks(t *testing.T) {
	r := running(t, service(task("a", Main), task("b", Main), task("mount", Prestart)))
	r.exit("mount", 0)
	r.expect("0s start a", "0s start b")
	r.reboot()
	r.settle() // a is found gone while b's run is still open
	r.expect("0s start mount")
}

func TestAFailureBeforeABootKeepsItsDelay(t *testing.T) {
	r := running(t, batch(task("app", Main, noAttempts)))
	r.end(r.processes[0], keeper.Exit{Code: 3})
	r.reboot()
	r.settle()
	equal(t, "AfterBoot", r.expectEnd(Failed, "exited with code 3").AfterBoot, false)

	r = running(t, batch(task("app", Main, noAttempts)))
	r.reboot()
	r.settle()
	equal(t, "AfterBoot", r.expectEnd(Unknown, "the machine restarted while it ran").AfterBoot, true)
}

func TestAFailedPrestartTaskEndsTheGroup(t *testing.T) {
	r := running(t, batch(task("app", Main), task("migrate", Prestart, noAttempts)))
	r.exit("migrate", 4)
	r.expect()
	equal(t, "exit code", r.expectEnd(Failed, `task "migrate" gave up`).ExitCode, 4)
}

func TestPoststopRunsOncePerStopAndOnlyAfterAStart(t *testing.T) {
	policy := service(task("app", Main), task("sweep", Poststop))
	r := running(t, policy)
	r.hold(0)
	r.exit("sweep", 0)
	r.stop(jobStop)
	r.expect("0s signal app", "0s start sweep")
	r.expectEnd(Stopped, "job stopped")

	r = newRig(t, policy)
	r.stop(jobStop)
	r.expect()
	r.expectEnd(Stopped, "job stopped")
}

func TestAPoststopTaskCannotHoldUpALeavingNode(t *testing.T) {
	r := running(t, service(task("app", Main), task("sweep", Poststop)))
	r.conditions.Hold = &Hold{Reason: "shutdown", Since: r.now, PoststopLimit: time.Minute}
	r.wait(time.Hour)
	r.expect("0s signal app", "0s start sweep", "1m0s signal sweep")
	r.release()
	r.exit("sweep", 0)
	r.expect("1h0m0s start sweep", "1h0m0s start app")
}

func TestAFailedPoststopTaskFailsTheGroupAndTheWorkStaysDone(t *testing.T) {
	r := running(t, batch(task("app", Main), task("sweep", Poststop, noAttempts)))
	r.exit("app", 0)
	r.exit("sweep", 1)
	equal(t, "WorkDone", r.expectEnd(Failed, `task "sweep" gave up`).WorkDone, true)
}

func TestTheLeadersEndIsTheGroupsEvenIfTheOrderIsLostInACrash(t *testing.T) {
	for code, want := range map[int]Outcome{0: Succeeded, 1: Failed} {
		r := running(t, batch(task("helper", Main), task("app", Main, leader, noAttempts)))
		app := r.group.Task("app")
		r.end(r.process(app.Run), keeper.Exit{Code: code})
		r.observe(app)
		r.empty(app)
		r.advance()
		r.sendStops()
		r.crash()
		r.settle() // the helper is found gone first
		r.expect("0s signal helper")
		equal(t, "WorkDone", r.expectEnd(want, `task "app"`).WorkDone, want == Succeeded)
		equal(t, "the helper's outcome", r.group.Task("helper").Outcome, Stopped)
	}
}

func TestALeaderThatFinishesDuringAStopHasDoneTheWork(t *testing.T) {
	policy := batch(task("helper", Main), task("app", Main, leader))
	policy.ShutdownDelay = time.Second
	r := running(t, policy)
	r.stop(allocStop)
	r.exit("app", 0)
	r.wait(time.Minute)
	equal(t, "WorkDone", r.expectEnd(Succeeded, "").WorkDone, true)
}

func TestSidecarsEndWithTheLastMainTask(t *testing.T) {
	r := running(t, batch(task("a", Main), task("b", Main), task("proxy", Prestart, sidecar)))
	r.exit("a", 0)
	r.expect()
	r.exit("b", 0)
	r.expect("0s signal proxy")
	r.expectEnd(Succeeded, "the main tasks have finished")
}

func TestRestartBudgets(t *testing.T) {
	failTwice := func(policy TaskPolicy) *rig {
		r := running(t, service(policy))
		for range 2 {
			r.exit("app", 1)
			r.wait(10 * time.Second)
			r.crash()
		}
		r.expect("10s start app", "20s start app")
		return r
	}
	r := failTwice(task("app", Main))
	r.exit("app", 1)
	r.expectEnd(Failed, "its 2 restart attempts in 1m0s are used up")

	r = failTwice(task("app", Main))
	r.wait(time.Minute)
	r.exit("app", 1)
	equal(t, "in a new interval", r.group.Task("app").Reason, "exited with code 1; restarting in 10s (attempt 1 of 2)")

	r = failTwice(task("app", Main, func(p *TaskPolicy) { p.Restart.KeepTrying = true }))
	r.exit("app", 1)
	r.wait(time.Hour)
	r.expect("1m0s start app")

	delay, _ := (&Budget{Since: epoch}).charge(task("app", Main).Restart, epoch, 1)
	equal(t, "delay with the most jitter", delay, 12500*time.Millisecond)
}

func TestAtMostOnceWorkFailsWhenInterruptedUnlessThatWasAskedFor(t *testing.T) {
	policy := batch(task("app", Main, noAttempts))
	policy.NoReschedule = true
	r := running(t, policy)
	r.restartGroup(false)
	r.expect("0s signal app", "0s start app")
	r.hold(0)
	r.release()
	r.expect("0s signal app")
	r.expectEnd(Failed, "interrupted (drain), and with no restart or reschedule attempts it runs at most once")
}

func TestADrainGivesOnlyRunningBatchWorkItsGrace(t *testing.T) {
	r := running(t, service(task("app", Main)))
	r.hold(time.Minute)
	r.expect("0s signal app")

	r = running(t, batch(task("app", Main)))
	r.hold(time.Minute)
	r.wait(time.Hour)
	r.expect("1m0s signal app")
	equal(t, "reason", r.group.Task("app").Reason, "interrupted: drain; it comes back by itself")
	equal(t, "interruptions", r.group.Task("app").Interruptions, 1)

	r = running(t, batch(task("app", Main)))
	r.hold(time.Minute)
	r.wait(59 * time.Second)
	r.exit("app", 0)
	r.expectEnd(Succeeded, "")

	r = newRig(t, batch(task("app", Main)))
	r.hold(time.Minute)
	r.expect()
	equal(t, "parked", r.group.Parked, "drain")
}

func TestEventsAreBoundedAndAgentRestartsDoNotPushThemOut(t *testing.T) {
	r := running(t, service(task("app", Main)))
	for range 2 * maxEvents {
		r.crash()
		r.save()
	}
	equal(t, "received, started, reattached", len(r.group.Task("app").Events), 3)
	for range maxEvents {
		r.restartGroup(false)
	}
	equal(t, "events", len(r.group.Task("app").Events), maxEvents)
}
