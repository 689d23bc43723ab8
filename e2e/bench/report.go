package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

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
	logPump       = "Log pump"
	startBeside   = "One task beside a flood: start"
	stopBeside    = "One task beside a flood: stop"

	keeperPart = "keeper"
)

var columns = []series{ours, nomads, floors, oursLarge, floorLarge}

var rows = []struct {
	figure, unit string
	decimals     int
}{
	{startAll, "ms", 0}, {stopAll, "ms", 0}, {regainControl, "ms", 0},
	{memory, "MiB", 1}, {partOf(memory, keeperPart), "MiB", 1}, {processCount, "", 0}, {threadCount, "", 0},
	{idleCPU, "%", 3}, {idleSwitches, "/s", 1}, {listTasks, "ms", 0}, {emptyMemory, "MiB", 1},
	{startOne, "ms", 1}, {stopOne, "ms", 1}, {logPump, "MB/s", 0}, {startBeside, "ms", 1}, {stopBeside, "ms", 1},
}

func (s series) String() string { return fmt.Sprintf("%s, %d tasks", s.subject, s.tasks) }

// partOf names one part's share of a figure.
func partOf(figure, part string) string { return figure + ", " + part }

// results holds the rounds of each series.
type results map[series][]round

// values returns a figure of every round, or nothing if one round lacks it.
func (r results) values(of series, figure string) []float64 {
	var values []float64
	for _, round := range r[of] {
		value, measured := round[figure]
		if !measured {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// median is NaN for no values, which meets no target.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// report prints the figures and the targets, and returns an error unless every target is met.
func report(out io.Writer, all results) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "Figure\t")
	for _, column := range columns {
		fmt.Fprintf(table, "%s\t", column)
	}
	for _, row := range rows {
		fmt.Fprintf(table, "\n%s\t", row.figure)
		for _, column := range columns {
			if values := all.values(column, row.figure); len(values) > 0 {
				fmt.Fprintf(table, "%.*f %s (%.*f-%.*f)", row.decimals, median(values), row.unit, row.decimals, slices.Min(values), row.decimals, slices.Max(values))
			}
			fmt.Fprint(table, "\t")
		}
	}
	fmt.Fprint(table, "\n\nTarget\tWanted\tMeasured\t\n")
	var unmet []string
	for _, t := range targets {
		value, verdict := t.judge(all)
		if fmt.Fprintf(table, "%s\t%s %g\t%.3g\t%s\n", t.name, t.bound, t.limit, value, verdict); verdict != met {
			unmet = append(unmet, t.name)
		}
	}
	if err := table.Flush(); err != nil || len(unmet) == 0 {
		return err
	}
	return fmt.Errorf("missed, or not measured: %s", strings.Join(unmet, "; "))
}
