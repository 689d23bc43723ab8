package main

import (
	"context"
	"errors"
	"time"
)

const (
	// A subject is at rest once it and systemd use under 1 % of a core for this long.
	restWindow = 500 * time.Millisecond
	// One that never rests is measured as it is.
	restPatience = 15 * time.Second
)

// round holds one round's figures by name, each in its figure's unit.
type round map[string]float64

// meter takes one round's figures from a subject.
type meter struct {
	subject subject
	notes   *notes
	figures round
}

func measure(ctx context.Context, s subject, tasks int, idle time.Duration) (round, error) {
	notes, err := openNotes(ctx)
	if err != nil {
		return nil, err
	}
	one, many := job{"one", 1, scriptPath}, job{"many", tasks, scriptPath}
	if err := errors.Join(s.install(ctx), s.prepare(one), s.prepare(many)); err != nil {
		return nil, err
	}
	m := meter{subject: s, notes: notes, figures: round{}}
	var last note
	timed := func(figure, event string, count int, order func() error) func() error {
		return func() (err error) {
			last, err = m.timeToNotes(figure, event, count, order)
			return err
		}
	}
	for _, step := range []func() error{
		func() error { return m.memory(ctx, emptyMemory) },
		timed(startOne, "started", 1, func() error { return s.submit(ctx, one) }),
		timed(stopOne, "stopped", 1, func() error { return s.stop(ctx, one) }),
		timed(startAll, "started", tasks, func() error { return s.submit(ctx, many) }),
		func() error { return s.settle(ctx, many) },
		func() error { return errors.Join(m.memory(ctx, memory), m.idle(ctx, idle)) },
		func() error { return m.listing(ctx) },
		timed(regainControl, "poked", 1, func() error {
			if err := s.restart(ctx); err != nil {
				return err
			}
			return s.poke(ctx, last.task)
		}),
		timed(stopAll, "stopped", tasks, func() error { return s.stop(ctx, many) }),
	} {
		if err := m.awaitRest(ctx); err != nil {
			return nil, err
		}
		if err := step(); err != nil {
			return nil, err
		}
	}
	return m.figures, nil
}

// timeToNotes measures from before an order to the last task's note of its effect.
func (m meter) timeToNotes(figure, event string, count int, order func() error) (note, error) {
	began := time.Now()
	if err := order(); err != nil {
		return note{}, err
	}
	last, err := m.notes.await(event, count)
	m.figures[figure] = milliseconds(last.at.Sub(began))
	return last, err
}

func (m meter) listing(ctx context.Context) error {
	began := time.Now()
	err := m.subject.list(ctx)
	m.figures[listTasks] = milliseconds(time.Since(began))
	return err
}

func (m meter) memory(ctx context.Context, figure string) error {
	parts, err := m.subject.processes(ctx)
	if err != nil {
		return err
	}
	for part, pids := range parts {
		pss, err := pssOf(pids...)
		if err != nil {
			return err
		}
		m.figures[figure] += pss
		m.figures[partOf(figure, part)] = pss
	}
	return nil
}

func (m meter) idle(ctx context.Context, window time.Duration) error {
	seen, err := m.watch(ctx, window)
	for part, used := range seen.parts {
		for figure, value := range map[string]float64{
			processCount: float64(len(seen.pids[part])),
			threadCount:  float64(used.threads),
			idleSwitches: float64(used.switches) / window.Seconds(),
		} {
			m.figures[figure] += value
			m.figures[partOf(figure, part)] = value
		}
	}
	m.figures[idleCPU] = 100 * seen.cpu.Seconds() / window.Seconds()
	return err
}

func (m meter) awaitRest(ctx context.Context) error {
	for range restPatience / restWindow {
		if seen, err := m.watch(ctx, restWindow); err != nil || seen.cpu < restWindow/100 {
			return err
		}
	}
	return nil
}

// observation is what happened during a window of time.
type observation struct {
	pids  map[string][]int
	parts map[string]activity
	// cpu includes PID 1, which works on the subject's behalf.
	cpu time.Duration
}

func (m meter) watch(ctx context.Context, window time.Duration) (observation, error) {
	pids, err := m.subject.processes(ctx)
	if err != nil {
		return observation{}, err
	}
	before, err := observe(pids)
	if err != nil {
		return observation{}, err
	}
	select {
	case <-time.After(window):
	case <-ctx.Done():
		return observation{}, ctx.Err()
	}
	after, err := observe(pids)
	if err != nil {
		return observation{}, err
	}
	after.cpu -= before.cpu
	for part := range pids {
		used := after.parts[part]
		used.switches -= before.parts[part].switches
		used.cpu -= before.parts[part].cpu
		after.parts[part] = used
	}
	return after, nil
}

func observe(pids map[string][]int) (observation, error) {
	systemd, err := activityOf(1)
	if err != nil {
		return observation{}, err
	}
	seen := observation{pids: pids, parts: map[string]activity{}, cpu: systemd.cpu}
	for part := range pids {
		if seen.parts[part], err = activityOf(pids[part]...); err != nil {
			return observation{}, err
		}
		seen.cpu += seen.parts[part].cpu
	}
	return seen, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
