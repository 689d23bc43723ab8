package main

import (
	"context"
	"errors"
	"strconv"
	"time"
)

const (
	// A subject is at rest once it and systemd use under 1 % of a core for this long.
	restWindow = 500 * time.Millisecond
	// One that never rests is measured as it is.
	restPatience = 10 * time.Second
	// What takes milliseconds is done this often in a round, for the median.
	repeats = 7
)

// round holds one round's figures by name, each in its figure's unit.
type round map[string]float64

// meter takes one round's figures from a subject.
type meter struct {
	subject subject
	notes   *notes
	figures round
}

func measure(ctx context.Context, s subject, of series, idle time.Duration) (round, error) {
	notes, err := openNotes(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.install(ctx); err != nil {
		return nil, err
	}
	m, many := meter{subject: s, notes: notes, figures: round{}}, job{"many", of.tasks, scriptPath}
	var last note
	timed := func(figure, event string, count int, order func() error) func() error {
		return func() (err error) {
			last, m.figures[figure], err = m.timeToNotes(event, count, order)
			return err
		}
	}
	steps := []func() error{
		func() error { return m.memory(ctx, emptyMemory) },
		func() error { return m.oneAtATime(ctx, "one", startOne, stopOne) },
		timed(startAll, "started", of.tasks, func() error { return s.submit(ctx, many) }),
		func() error { return s.settle(ctx, many) },
		func() error { return m.idle(ctx, idle) },
		func() error { return m.memory(ctx, memory) },
		func() error { return m.listing(ctx, many) },
		timed(regainControl, "poked", 1, func() error {
			if err := s.restart(ctx); err != nil {
				return err
			}
			return s.poke(ctx, last.task)
		}),
		timed(stopAll, "stopped", of.tasks, func() error { return s.stop(ctx, many) }),
	}
	if of == ours {
		steps = append(steps, func() error { return m.pump(ctx) })
	}
	for _, step := range steps {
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
func (m meter) timeToNotes(event string, count int, order func() error) (note, float64, error) {
	began := time.Now()
	if err := order(); err != nil {
		return note{}, 0, err
	}
	last, err := m.notes.await(event, count)
	return last, milliseconds(last.at.Sub(began)), err
}

// oneAtATime starts and stops jobs of one task. Each order waits for what the last one set off to be over.
func (m meter) oneAtATime(ctx context.Context, name, startFigure, stopFigure string) error {
	times := map[string][]float64{}
	for i := range repeats {
		one := job{name + strconv.Itoa(i), 1, scriptPath}
		for _, order := range []struct {
			figure, event string
			give          func(context.Context, job) error
		}{{startFigure, "started", m.subject.submit}, {stopFigure, "stopped", m.subject.stop}} {
			_, took, err := m.timeToNotes(order.event, 1, func() error { return order.give(ctx, one) })
			if err != nil {
				return err
			}
			times[order.figure] = append(times[order.figure], took)
			time.Sleep(restWindow)
		}
	}
	for figure, all := range times {
		m.figures[figure] = median(all)
	}
	return nil
}

func (m meter) listing(ctx context.Context, j job) error {
	var times []float64
	for range repeats {
		began := time.Now()
		if err := m.subject.list(ctx, j); errors.Is(err, errors.ErrUnsupported) {
			return nil
		} else if err != nil {
			return err
		}
		times = append(times, milliseconds(time.Since(began)))
	}
	m.figures[listTasks] = median(times)
	return nil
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
	if parts, err := m.subject.processes(ctx); err != nil || len(parts) == 0 {
		return err
	}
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
