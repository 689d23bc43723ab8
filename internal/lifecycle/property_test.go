package lifecycle

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"holdfast/internal/keeper"
)

func seconds(t *rapid.T, label string, choices ...time.Duration) time.Duration {
	return rapid.SampledFrom(choices).Draw(t, label) * time.Second
}

func anyPolicy(t *rapid.T) Policy {
	policy := Policy{Batch: rapid.Bool().Draw(t, "batch"), NoReschedule: rapid.Bool().Draw(t, "no reschedule"), ShutdownDelay: seconds(t, "group delay", 0, 2)}
	roles := append([]Role{Main}, rapid.SliceOfN(rapid.SampledFrom([]Role{Main, Prestart, Poststart, Poststop}), 0, 3).Draw(t, "roles")...)
	for i, role := range roles {
		task := TaskPolicy{
			Name: fmt.Sprint(role, i), Role: role, Leader: i == 0 && rapid.Bool().Draw(t, "leader"),
			Sidecar:       (role == Prestart || role == Poststart) && rapid.Bool().Draw(t, "sidecar"),
			ShutdownDelay: seconds(t, "delay", 0, 1), KillSignal: syscall.SIGINT, KillTimeout: 5 * time.Second,
			Restart: RestartPolicy{Attempts: rapid.IntRange(0, 3).Draw(t, "attempts"), Interval: time.Minute, Delay: seconds(t, "restart delay", 0, 3)},
		}
		task.Restart.KeepTrying = role != Poststop && task.Restart.Attempts > 0 && rapid.Bool().Draw(t, "keep trying")
		policy.Tasks = append(policy.Tasks, task)
	}
	policy.Tasks = rapid.Permutation(policy.Tasks).Draw(t, "order")
	return policy
}

// step is something that can happen next, in the node or to it.
func (r *rig) step(t *rapid.T) {
	task := r.group.Tasks[rapid.IntRange(0, len(r.group.Tasks)-1).Draw(t, "task")]
	switch rapid.SampledFrom([]string{
		"settle", "exit", "take one step", "take one step", "take one step", "settle", "exit", "tick", "save", "crash", "reboot", "order",
	}).Draw(t, "step") {
	case "settle":
		r.settle()
	case "take one step":
		_ = r.launch(task) || r.observe(task) || r.empty(task)
	case "exit":
		if p := r.process(task.Run); p != nil && p.Exit == nil {
			r.end(p, rapid.SampledFrom([]keeper.Exit{{}, {}, {Code: 1}, {Signal: syscall.SIGKILL}, {Unknown: true}}).Draw(t, "exit"))
		} else if p == nil {
			r.decide(func(m *Machine) { m.SetupFailed(task, "no such user") })
		}
	case "tick":
		r.now = r.now.Add(seconds(t, "span", 1, 5, 70))
	case "save":
		r.save()
	case "crash":
		r.crash()
	case "reboot":
		r.reboot()
	case "order":
		r.order(t, task)
	}
	r.advance()
	r.sendStops()
}

func (r *rig) order(t *rapid.T, task *Task) {
	r.decide(func(m *Machine) {
		switch rapid.SampledFrom([]string{"hold", "release", "restart task", "restart group", "restart all", "fail task", "fail group", "stop"}).Draw(t, "order") {
		case "hold":
			r.conditions.Hold = &Hold{Reason: "drain", Since: r.now, BatchGrace: seconds(t, "grace", 0, 10), PoststopLimit: seconds(t, "limit", 0, 4)}
		case "release":
			r.conditions.Hold = nil
		case "restart task":
			_ = m.RestartTask(task, "asked") // a refusal is an answer too
		case "restart group":
			_ = m.RestartGroup(false, "asked")
		case "restart all":
			r.restartedAll = m.RestartGroup(true, "asked") == nil || r.restartedAll
		case "fail task":
			m.FailCheck(task, "check")
		case "fail group":
			m.FailCheck(nil, "check")
		case "stop":
			if r.conditions.Stop == nil {
				r.conditions.Stop = new(rapid.SampledFrom([]Order{jobStop, allocStop}).Draw(t, "stop"))
			}
		}
	})
}

// The rig holds the promises that concern single steps. Those that concern the end are here.
func TestThePromisesHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, anyPolicy(t))
		for _, task := range r.policy.Tasks {
			r.stubborn[task.Name] = rapid.Bool().Draw(t, "stubborn")
		}
		for range rapid.IntRange(20, 60).Draw(t, "steps") {
			r.step(t)
		}
		if r.conditions.Hold = nil; r.conditions.Stop == nil {
			r.settle()
			if end := r.group.End; end != nil && !end.Outcome.Charged() && end.Outcome != Succeeded {
				t.Fatalf("nobody stopped the group, and it ended as %+v", end)
			}
			r.conditions.Stop = &jobStop
		}

		r.wait((&Machine{Policy: r.policy}).longestStop())
		for _, p := range r.processes {
			if !p.emptied && r.policy.Task(p.Task).Role != Poststop {
				t.Fatalf("%s has outlived the stop", p.ID)
			}
		}
		for tries := 0; r.group.End == nil; tries++ {
			if tries == 20 {
				t.Fatalf("the stop does not end")
			}
			if i := slices.IndexFunc(r.group.Tasks, func(task *Task) bool { return task.Phase == Running }); i >= 0 {
				r.exit(r.group.Tasks[i].Name, tries%2)
			}
			r.wait(3 * time.Second)
		}
		r.checkEnd()
	})
}

func (r *rig) checkEnd() {
	allDone, leaderDone := true, false
	for _, task := range r.policy.Tasks {
		if done := r.succeeded[task.Name] != ""; task.Role == Main {
			allDone, leaderDone = allDone && done, leaderDone || done && task.Leader
		} else if task.Role == Poststop && r.group.Started && r.group.Task(task.Name).Runs == 0 {
			r.t.Fatalf("%s never ran", task.Name)
		}
	}
	end, done := r.group.End, allDone || leaderDone
	if (end.WorkDone || end.Outcome == Succeeded) && !done || done && !end.WorkDone && !r.restartedAll {
		r.t.Fatalf("the successes are %v, and the end is %+v", r.succeeded, end)
	}
}
