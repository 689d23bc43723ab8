package main

import "math"

const targetTasks, largeTasks = 200, 2000

type bound string

const (
	atLeast bound = "at least"
	atMost  bound = "at most"
)

const met, missed, unmeasured = "met", "MISSED", "NOT MEASURED"

type target struct {
	name  string
	value func(results) float64
	bound bound
	limit float64
}

var targets = []target{
	{"Start all: times faster than Nomad", ratio(startAll, nomads, ours), atLeast, 30},
	{"Start all: times the floor", ratio(startAll, ours, floors), atMost, 2},
	{"Stop all: times faster than Nomad", ratio(stopAll, nomads, ours), atLeast, 30},
	{"Restart: times faster than Nomad", ratio(regainControl, nomads, ours), atLeast, 15},
	{"Memory: times smaller than Nomad", ratio(memory, nomads, ours), atLeast, 200},
	{"Memory of the keeper, MiB", figure(ours, partOf(memory, keeperPart)), atMost, 10},
	{"Idle CPU, % of a core", figure(ours, idleCPU), atMost, 0.1},
	// No polling: one tick of a Go timer wakes several threads, so even a loop at 1 Hz misses this.
	{"Idle wake-ups a second", figure(ours, idleSwitches), atMost, 2},
	{"One task's start: times faster than Nomad", ratio(startOne, nomads, ours), atLeast, 6},
	{"One task's stop: times faster than Nomad", ratio(stopOne, nomads, ours), atLeast, 1},
	{"holdfast ps, ms", figure(ours, listTasks), atMost, 50},
	{"Log pump, MB/s", figure(ours, logPump), atLeast, 500},
	// The flood fills a core, and the kernel may take a time slice to make room.
	{"A stop beside a flood, ms later", func(r results) float64 { return figure(ours, stopBeside)(r) - figure(ours, stopOne)(r) }, atMost, 10},
	{"2,000 tasks: start all, times that of 200", ratio(startAll, oursLarge, ours), atMost, 12},
	{"2,000 tasks: stop all, times that of 200", ratio(stopAll, oursLarge, ours), atMost, 12},
	{"2,000 tasks: restart, times that of 200", ratio(regainControl, oursLarge, ours), atMost, 12},
	{"2,000 tasks: holdfast ps, times that of 200", ratio(listTasks, oursLarge, ours), atMost, 12},
	{"2,000 tasks: memory, MiB", figure(oursLarge, memory), atMost, 120},
}

func figure(of series, name string) func(results) float64 {
	return func(r results) float64 { return median(r.values(of, name)) }
}

func ratio(name string, above, below series) func(results) float64 {
	return func(r results) float64 { return figure(above, name)(r) / figure(below, name)(r) }
}

func (t target) judge(all results) (value float64, verdict string) {
	switch value = t.value(all); {
	case math.IsNaN(value):
		return value, unmeasured
	case t.bound == atLeast && value >= t.limit, t.bound == atMost && value <= t.limit:
		return value, met
	}
	return value, missed
}
