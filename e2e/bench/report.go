package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// The targets are set for a job of this size. They also hold for a smaller one.
const targetTasks = 200

const (
	startAll      = "Submit -> the last task runs"
	stopAll       = "Stop order -> the last task has its signal"
	regainControl = "Restart -> a task takes a signal"
	memory        = "Memory (PSS)"
	processCount  = "Processes"
	threadCount   = "Threads"
	idleCPU       = "Idle CPU, with PID 1"
	idleSwitches  = "Idle wake-ups"
	listTasks     = "Listing the tasks"
	emptyMemory   = "No tasks: memory (PSS)"
	startOne      = "One task: start"
	stopOne       = "One task: stop"
)

type figure struct {
	name, unit string
	decimals   int
	// target is the most that the median may be, or 0 for none.
	target float64
}

var figures = []figure{
	{startAll, "ms", 0, 3000},
	{stopAll, "ms", 0, 300},
	{regainControl, "ms", 0, 500},
	{memory, "MiB", 1, 60},
	{processCount, "", 0, 0},
	{threadCount, "", 0, 0},
	{idleCPU, "%", 3, 0},
	// No polling: one tick of a Go timer wakes several threads, so even a loop at 1 Hz misses this.
	{idleSwitches, "/s", 1, 2},
	{listTasks, "ms", 0, 0},
	{emptyMemory, "MiB", 1, 0},
	{startOne, "ms", 0, 0},
	{stopOne, "ms", 0, 0},
}

// partOf names one part's share of a figure.
func partOf(figure, part string) string { return figure + "/" + part }

// report prints the table, and returns an error if a target is missed.
func report(out io.Writer, rounds []round, tasks int) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Figure\tMedian\tRange\tTarget\t")
	var missed []string
	for _, f := range figures {
		values := valuesOf(rounds, f.name)
		if len(values) < len(rounds) {
			return fmt.Errorf("a round did not measure %q", f.name)
		}
		target, verdict := "", ""
		if f.target > 0 && tasks <= targetTasks {
			target, verdict = fmt.Sprintf("%g %s", f.target, f.unit), "met"
			if median(values) > f.target {
				verdict, missed = "MISSED", append(missed, f.name)
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.name, f.summary(values), target, verdict)
		for _, name := range slices.Sorted(maps.Keys(rounds[0])) {
			if part, ok := strings.CutPrefix(name, partOf(f.name, "")); ok {
				fmt.Fprintf(table, "  %s\t%s\t\t\n", part, f.summary(valuesOf(rounds, name)))
			}
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed: %s", strings.Join(missed, "; "))
	}
	return nil
}

func (f figure) summary(sorted []float64) string {
	return fmt.Sprintf("%.*f %s\t%.*f-%.*f", f.decimals, median(sorted), f.unit, f.decimals, sorted[0], f.decimals, sorted[len(sorted)-1])
}

// valuesOf returns a figure's values in rising order.
func valuesOf(rounds []round, name string) []float64 {
	var values []float64
	for _, r := range rounds {
		if value, ok := r[name]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
