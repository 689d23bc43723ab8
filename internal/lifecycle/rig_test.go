package lifecycle

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"holdfast/internal/keeper"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "250", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// process is a released run, as the keeper and the kernel know it.
type process struct {
	keeper.Run
	boot                      string
	ordered, signalAt, killAt time.Time
	emptied                   bool
}

func (p *process) signalled() bool { return p.Stop != nil && !p.Stop.SignalSent.IsZero() }

// rig drives a Group as a node does, over a model of the keeper. It checks the promises at every step.
type rig struct {
	t          rapid.TB
	policy     Policy
	group      *Group
	conditions Conditions
	now, wake  time.Time
	boot       string
	// stubborn names the tasks that ignore their signal. The others exit 0 at once.
	stubborn  map[string]bool
	processes []*process
	// effects is what the tasks have experienced.
	effects []string

	// killings counts Killing events by run. It is saved and lost with the group.
	killings, savedKillings map[string]int
	saved                   []byte
	// succeeded holds the boot in which a task's success still stands.
	succeeded map[string]string
	// restartedAll excuses the repeat of a success.
	restartedAll bool
}

func newRig(t rapid.TB, policy Policy) *rig {
	r := &rig{
		t: t, policy: policy, group: NewGroup(policy), now: epoch, boot: "boot",
		stubborn: map[string]bool{}, killings: map[string]int{}, succeeded: map[string]string{},
	}
	r.decide((*Machine).Receive)
	r.save()
	return r
}

func (r *rig) decide(decision func(*Machine)) *Machine {
	before := r.group.Clone()
	m := &Machine{Policy: r.policy, Group: r.group, Now: r.now, Boot: r.boot, NameRun: func(task, number int) (string, string) {
		id := fmt.Sprintf("%s-%d", r.group.Tasks[task].Name, number)
		return id, id + ".scope"
	}}
	decision(m)
	if !m.Changed && !reflect.DeepEqual(before, r.group) {
		r.t.Fatalf("the group changed, and would not be stored")
	}
	for _, event := range m.Events {
		if event.Type == api.TaskKilling {
			run := r.group.Task(event.Task).Run.ID
			if r.killings[run]++; r.killings[run] > 1 {
				r.t.Fatalf("%s has a second Killing event", run)
			}
		}
	}
	for _, task := range r.group.Tasks {
		if hasRun := task.Phase == Starting || task.Phase == Running || task.Phase == Ending; hasRun != (task.Run != nil) {
			r.t.Fatalf("%s is %s with run %+v", task.Name, task.Phase, task.Run)
		} else if r.group.End != nil && task.Phase != Dead {
			r.t.Fatalf("the group has ended, and %s is %s", task.Name, task.Phase)
		}
	}
	return m
}

func (r *rig) advance() {
	before := r.group.Clone()
	r.wake = r.decide(func(m *Machine) { m.Advance(r.conditions) }).Wake
	if r.decide(func(m *Machine) { m.Advance(r.conditions) }).Changed {
		r.t.Fatalf("a second Advance changed the group")
	} else if !r.wake.IsZero() && !r.wake.After(r.now) {
		r.t.Fatalf("the group asks to be woken in the past")
	}
	stopping := r.group.Stop != nil || r.conditions.Stop != nil
	for i, task := range r.group.Tasks {
		if r.policy.Task(task.Name).Role == Poststop {
			continue
		}
		if task.Runs > before.Tasks[i].Runs {
			if stopping {
				r.t.Fatalf("%s starts during a stop", task.Name)
			}
			maps.DeleteFunc(r.succeeded, func(name, _ string) bool { return r.policy.Task(name).Role == Poststop })
		}
		if stopping && task.Run != nil && task.Phase != Ending && task.Run.Stop == nil {
			r.t.Fatalf("the stop leaves out %s", task.Name)
		}
	}
}

func (r *rig) save() {
	var err error
	if r.saved, err = json.Marshal(r.group); err != nil {
		r.t.Fatal(err)
	}
	r.savedKillings = maps.Clone(r.killings)
}

func (r *rig) effect(verb, task string) {
	r.effects = append(r.effects, fmt.Sprintf("%s %s %s", r.now.Sub(epoch), verb, task))
}

func (r *rig) process(run *Run) *process {
	if i := slices.IndexFunc(r.processes, func(p *process) bool { return run != nil && p.ID == run.ID }); i >= 0 {
		return r.processes[i]
	}
	return nil
}

// launch carries out an intent, once that is stored. It reports whether there was one.
func (r *rig) launch(task *Task) bool {
	if task.Phase != Starting || r.process(task.Run) != nil {
		return false
	} else if stop := task.Run.Stop; stop != nil {
		r.decide(func(m *Machine) { m.NeverRan(task, stop.Order.Reason, false) })
		return true
	}
	r.save()
	r.checkLaunch(r.policy.Task(task.Name))
	r.processes = append(r.processes, &process{boot: r.boot, Run: keeper.Run{
		Spec: keeper.Spec{ID: task.Run.ID, Task: task.Name, Number: task.Runs}, Released: true, StartedAt: r.now,
	}})
	r.effect("start", task.Name)
	return true
}

func (r *rig) checkLaunch(task TaskPolicy) {
	for _, p := range r.processes {
		if !p.emptied && (p.Task == task.Name || (task.Role == Poststop) != (r.policy.Task(p.Task).Role == Poststop)) {
			r.t.Fatalf("%s starts while %s has processes", task.Name, p.ID)
		}
	}
	if r.succeeded[task.Name] != "" && (task.Role == Poststop || task.Role == Main && !r.restartedAll) {
		r.t.Fatalf("%s runs again after its success", task.Name)
	}
	for _, hook := range r.policy.Tasks {
		if task.Role == Main && hook.Role == Prestart && !hook.Sidecar && r.succeeded[hook.Name] != r.boot {
			r.t.Fatalf("%s starts, and %s has not succeeded in this boot", task.Name, hook.Name)
		}
	}
}

// sendStops does not wait for the disk, so the keeper can know of an order that a crash then loses.
func (r *rig) sendStops() {
	for _, task := range r.group.Tasks {
		if p := r.process(task.Run); p != nil && task.Run.Stop != nil && p.Stop == nil && p.Exit == nil {
			p.Stop, p.ordered = &keeper.Stop{StopOrder: task.Run.Stop.Schedule}, r.now
		}
	}
	r.keep()
}

// keep takes the keeper's due steps, and returns the time of its next, or zero.
func (r *rig) keep() (next time.Time) {
	for _, p := range r.processes {
		if p.Stop == nil || p.Exit != nil || slices.ContainsFunc(r.processes, func(other *process) bool {
			return slices.Contains(p.Stop.After, other.ID) && other.Stop != nil && other.Exit == nil
		}) {
			continue
		}
		if p.signalAt.IsZero() {
			p.signalAt = r.now.Add(max(0, p.ordered.Add(p.Stop.NotBefore).Sub(r.now)) + p.Stop.Delay)
			p.killAt = p.signalAt.Add(p.Stop.Timeout)
		}
		switch {
		case r.now.Before(p.signalAt):
			next = earliest(next, p.signalAt)
		case !p.signalled():
			p.Stop.SignalSent = r.now
			if r.effect("signal", p.Task); !r.stubborn[p.Task] {
				r.end(p, keeper.Exit{})
			}
			return r.keep()
		case r.now.Before(p.killAt):
			next = earliest(next, p.killAt)
		default:
			p.Stop.Killed = true
			r.effect("kill", p.Task)
			r.end(p, keeper.Exit{Signal: syscall.SIGKILL})
			return r.keep()
		}
	}
	return next
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (r *rig) end(p *process, exit keeper.Exit) {
	if exit == (keeper.Exit{}) && !p.signalled() && r.policy.finishes(r.policy.Task(p.Task)) {
		r.succeeded[p.Task] = r.boot
	}
	exit.At = r.now
	p.Exit = &exit
}

func (r *rig) observe(task *Task) bool {
	p := r.process(task.Run)
	return p != nil && r.decide(func(m *Machine) { m.Observe(task, p.Run) }).Changed
}

// empty finds an ended run's cgroup empty. It reports whether there was one.
func (r *rig) empty(task *Task) bool {
	if task.Phase != Ending {
		return false
	}
	p, budget := r.process(task.Run), task.Budget
	r.decide(func(m *Machine) { m.Gone(task) })
	if p == nil {
		return true
	}
	p.emptied = true
	if p.signalled() && p.Exit != nil && p.Stop.Outcome != string(Failed) {
		if task.Outcome == Succeeded {
			r.t.Fatalf("%s was %s, and is called a success", p.ID, p.Stop.Outcome)
		} else if task.Budget != budget || task.GaveUp && !r.policy.atMostOnce(r.policy.Task(task.Name)) {
			r.t.Fatalf("%s was %s, and is charged for it", p.ID, p.Stop.Outcome)
		}
	}
	return true
}

// crash loses all that was not saved, and has a new agent look at each run.
func (r *rig) crash() {
	r.group, r.killings = new(Group), maps.Clone(r.savedKillings)
	if err := json.Unmarshal(r.saved, r.group); err != nil {
		r.t.Fatal(err)
	}
	for _, task := range r.group.Tasks {
		r.observe(task)
		r.decide(func(m *Machine) {
			switch {
			case task.Run == nil:
			case task.Run.Boot != r.boot:
				m.Lost(task, "the machine restarted while it ran")
			case r.process(task.Run) == nil:
				m.NeverRan(task, "its start was cut short before it ran", false)
			default:
				m.Reattached(task, "its scope and process match the record")
			}
		})
	}
}

// reboot cuts the power. Of the keeper's records, only the exits are left.
func (r *rig) reboot() {
	r.processes = slices.DeleteFunc(r.processes, func(p *process) bool {
		p.emptied = true
		return p.Exit == nil
	})
	r.boot += "+"
	r.crash()
}

// settle takes every step that needs no time to pass.
func (r *rig) settle() {
	for range 1000 {
		r.advance()
		r.sendStops()
		if !slices.ContainsFunc(r.group.Tasks, func(task *Task) bool { return r.launch(task) || r.observe(task) || r.empty(task) }) {
			r.save()
			return
		}
	}
	r.t.Fatalf("the group does not come to rest")
}

// wait lets time pass, and wakes the group only when it asked to be.
func (r *rig) wait(span time.Duration) {
	until := r.now.Add(span)
	for r.settle(); ; r.settle() {
		next := earliest(r.wake, r.keep())
		if next.IsZero() || next.After(until) {
			r.now = until
			return
		}
		r.now = next
	}
}

// exit ends a task's process with that code, and settles.
func (r *rig) exit(name string, code int) { r.exitWith(name, keeper.Exit{Code: code}) }

func (r *rig) exitWith(name string, exit keeper.Exit) {
	r.end(r.process(r.group.Task(name).Run), exit)
	r.settle()
}

// expect compares what the tasks have experienced since the last call.
func (r *rig) expect(effects ...string) {
	r.t.Helper()
	if !slices.Equal(r.effects, effects) {
		r.t.Fatalf("got effects %q, want %q", r.effects, effects)
	}
	r.effects = nil
}

func (r *rig) expectEnd(outcome Outcome, reason string) *End {
	r.t.Helper()
	end := r.group.End
	if end == nil || end.Outcome != outcome || !strings.Contains(end.Reason, reason) {
		r.t.Fatalf("got end %+v, want %s: %s", end, outcome, reason)
	}
	return end
}

func equal[T comparable](t rapid.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
