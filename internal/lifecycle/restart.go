package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/keeper"
)

// RestartTask stops one task and starts it again, at no cost.
func (m *Machine) RestartTask(task *Task, reason string) error {
	if err := m.restartable(); err != nil {
		return err
	}
	switch task.Phase {
	case Dead:
		return fmt.Errorf("task %q has finished; restart the allocation with -all-tasks to run it again", task.Name)
	case Waiting:
		return fmt.Errorf("task %q is not running: %s", task.Name, task.Reason)
	case Starting, Running, Ending, Restarting:
	}
	m.signalRestart(task, reason)
	if task.Run != nil {
		m.stopRun(task, Order{Outcome: Interrupted, Reason: reason, Requested: true}, keeper.StopOrder{}, 0)
	}
	return nil
}

// RestartGroup stops the running tasks in order and starts them again, at no cost.
// With all set, the hooks and tasks that have finished run again too.
func (m *Machine) RestartGroup(all bool, reason string) error {
	if err := m.restartable(); err != nil {
		return err
	}
	stop := GroupStop{Order: Order{Outcome: Interrupted, Reason: reason, Requested: true}, Then: ThenRestartRunning}
	if all {
		stop.Then = ThenRestartAll
	}
	for _, task := range m.Group.Tasks {
		if task.Run != nil || task.Phase == Restarting {
			m.signalRestart(task, reason)
		}
	}
	m.beginStop(stop)
	return nil
}

func (m *Machine) signalRestart(task *Task, reason string) {
	task.NextTry = time.Time{}
	m.emit(task, Event{Type: api.TaskRestartSignal, Message: reason})
}

func (m *Machine) restartable() error {
	switch g := m.Group; {
	case g.End != nil:
		return errors.New("it has ended: " + g.End.Reason)
	case g.Stop != nil:
		return errors.New("it is being stopped: " + g.Stop.Reason)
	case g.Parked != "":
		return errors.New("it is interrupted: " + g.Parked)
	}
	return nil
}
