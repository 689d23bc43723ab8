package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"holdfast/internal/config"
	"holdfast/internal/node"
	"holdfast/internal/paths"
	"holdfast/internal/signals"
	"holdfast/units"
)

// action is what the tasks get when the agent ends.
type action string

const (
	keep  action = "keep"
	drain action = "drain"
	stop  action = "stop"
)

// occasion is what ends the agent.
type occasion int

const (
	// passing is a restart, an upgrade, a crash, the watchdog or a bare signal.
	passing occasion = iota
	unitStop
	// farewell is a shutdown of the host or a removal of the package.
	farewell
)

// How long systemd gets to say why the agent was signalled. When in doubt the tasks stay.
const askPatience = 5 * time.Second

// actionFor is the KillMode table.
func actionFor(when occasion, killMode string, drainOnShutdown bool) action {
	switch {
	case when == passing:
		return keep
	case killMode == "control-group":
		return stop
	case killMode == "mixed" || drainOnShutdown:
		return drain
	case when == farewell:
		return stop
	}
	return keep
}

type verdict struct {
	action action
	when   occasion
	reason string
}

// judge reads the occasion from the agent's unit.
func (h *home) judge(unit units.Service, otherwise string) verdict {
	v := verdict{when: passing, reason: otherwise}
	switch {
	case unit.ShuttingDown:
		v.when, v.reason = farewell, "the host is shutting down"
	case unit.Job == "stop":
		v.when, v.reason = unitStop, fmt.Sprintf("%s is stopping with KillMode=%s", h.instance.AgentUnit(), unit.KillMode)
		if h.settings().DrainOnShutdown != nil {
			v.reason += " and drain_on_shutdown"
		}
	case unit.Job != "":
		v.reason = h.instance.AgentUnit() + " is restarting"
	}
	v.action = actionFor(v.when, unit.KillMode, h.settings().DrainOnShutdown != nil)
	return v
}

func (h *home) agentUnit(ctx context.Context, patience time.Duration) (units.Service, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		// Worth asking again: a daemon-reexec drops the connection.
		unit, err := h.systemd.Service(ctx, h.instance.AgentUnit())
		if err == nil || ctx.Err() != nil {
			return unit, err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

func (h *home) decideOnSignal(ctx context.Context, received os.Signal) verdict {
	reason := "the agent got " + signals.Name(received.(syscall.Signal))
	if h.dev {
		return verdict{action: stop, when: farewell, reason: reason + " in dev mode"}
	}
	unit, err := h.agentUnit(ctx, askPatience)
	if err != nil {
		return verdict{action: keep, reason: fmt.Sprintf("%s, and cannot ask why (%v)", reason, err)}
	}
	if unit.MainPID != os.Getpid() { // this agent runs outside the unit
		unit = units.Service{ShuttingDown: unit.ShuttingDown}
	}
	return h.judge(unit, reason)
}

func (h *home) decideWithoutAgent(ctx context.Context, ifDue bool) verdict {
	unit, err := h.agentUnit(ctx, askPatience)
	if !ifDue { // an order: only its terms depend on the unit
		return verdict{action: actionFor(farewell, unit.KillMode, h.settings().DrainOnShutdown != nil), when: farewell, reason: "holdfast agent -stop-tasks was run"}
	}
	if err != nil {
		h.log.Warn("leaving the tasks running, since it is not known why the agent ended: " + err.Error())
		return verdict{action: keep}
	} else if unit.MainPID != 0 && os.Getenv("MAINPID") == "" { // asked by another unit, and that agent or its ExecStopPost will act
		return verdict{action: keep}
	}
	if unit.Job == "" && !unit.ShuttingDown && h.stopUnitIsStopping(ctx) { // the stop's own job ends as soon as the agent's unit is down
		unit.Job = "stop"
	}
	return h.judge(unit, "")
}

func (h *home) stopUnitIsStopping(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	unit, err := h.systemd.Service(ctx, h.instance.StopUnit())
	return err == nil && unit.Job == "stop"
}

// outlastStopUnit keeps ExecStopPost, and so `systemctl stop`, from ending while that unit is at work on the tasks.
func (h *home) outlastStopUnit(ctx context.Context) {
	for os.Getenv("EXIT_CODE") != "" && h.stopUnitIsStopping(ctx) {
		h.notifier.states.Put(extension())
		time.Sleep(100 * time.Millisecond)
	}
}

// onStop says what stopping the agent would do now, or "" if systemd does not say at once.
func (h *home) onStop(ctx context.Context) string {
	if h.dev {
		return string(stop)
	}
	unit, err := h.agentUnit(ctx, 250*time.Millisecond)
	if err != nil {
		return ""
	} else if unit.MainPID != os.Getpid() {
		return string(keep)
	}
	return string(actionFor(unitStop, unit.KillMode, h.settings().DrainOnShutdown != nil))
}

// leave carries out the verdict, and says what it did.
func (h *home) leave(ctx context.Context, n *node.Node, v verdict) error {
	if v.action != keep {
		return h.seeOff(ctx, n, v, n.Vacate(h.departure(v)))
	}
	counts, err := n.Count(ctx)
	h.sayKept(v, counts.Live())
	return err
}

func (h *home) sayKept(v verdict, count int) {
	message := fmt.Sprintf("%s: leaving %s running", v.reason, tasks(count))
	if v.when == unitStop && count > 0 {
		message += "; to stop them, run: " + h.stopCommand()
	}
	h.log.Info(message)
}

// speakForKilledAgent says what an agent that did not exit by itself, or was not there, could not.
func (h *home) speakForKilledAgent(ctx context.Context, v verdict) {
	if v.when != unitStop || os.Getenv("EXIT_CODE") == "exited" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if scopes, err := h.systemd.ListLive(ctx, h.instance.ScopePattern()); err == nil {
		h.sayKept(v, len(scopes))
	}
}

func (h *home) departure(v verdict) node.Departure {
	var departure node.Departure
	if v.action == drain {
		departure = drainTerms(h.settings().DrainOnShutdown, v.when)
	}
	departure.Reason = v.reason
	return departure
}

// drainTerms applies the config's drain_on_shutdown block, which may be nil.
func drainTerms(configured *config.Drain, when occasion) node.Departure {
	terms := cmp.Or(configured, &config.Drain{Deadline: config.DefaultDrainDeadline})
	departure := node.Departure{KeepSystemJobs: terms.IgnoreSystemJobs && when != farewell}
	if !terms.Force {
		departure.BatchGrace = terms.Deadline
	}
	return departure
}

// seeOff waits for the node to be vacated, and keeps systemd waiting too.
func (h *home) seeOff(ctx context.Context, n *node.Node, v verdict, vacated <-chan struct{}) error {
	doing, done := "stopping", "stopped"
	if v.action == drain {
		doing, done = "draining", "drained"
	}
	before, err := n.Count(ctx)
	if err != nil {
		return err
	} else if before.Live() > 0 {
		h.log.Info(fmt.Sprintf("%s: %s %s", v.reason, doing, tasks(before.Live())))
	}
	working, finished := context.WithCancel(ctx)
	defer finished()
	go h.notifier.extendTimeout(working, n)
	<-vacated
	after, err := n.Count(ctx)
	if before.Live() > 0 {
		h.log.Info(fmt.Sprintf("%s %s, %d left; unfinished work comes back when the agent starts", done, tasks(max(before.Live()-after.Live(), 0)), after.Live()))
	}
	return err
}

func (h *home) stopCommand() string {
	if h.instance.Name == paths.DefaultName {
		return "holdfast agent -stop-tasks"
	}
	return "holdfast agent -stop-tasks -instance " + h.instance.Name
}

func tasks(count int) string { return english.Plural(count, "task", "") }
