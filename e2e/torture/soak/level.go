package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Each quarter needs a few samples for its median.
const leastSamples = 12

type sample struct {
	runs   int
	gauges []gauge
	values []int
}

func (s sample) String() string {
	text := fmt.Sprint("runs=", s.runs)
	for i, g := range s.gauges {
		text += fmt.Sprintf(" %s=%d", g.name, s.values[i])
	}
	return text
}

// judge prints each gauge's median in each quarter. One has not levelled off if its last is more than its slack above
// both of the two before it. The first quarter is for what is bounded to fill up.
func judge(out io.Writer, samples []sample) error {
	if len(samples) < leastSamples {
		return fmt.Errorf("cannot tell from %d samples what levels off; make at least %d runs", len(samples), leastSamples*roundsPerSample*runsPerRound)
	}
	var rising []error
	for i, g := range samples[0].gauges {
		var q [4]int
		for quarter := range q {
			var values []int
			for _, s := range samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4] {
				values = append(values, s.values[i])
			}
			slices.Sort(values)
			q[quarter] = values[len(values)/2]
		}
		_, _ = fmt.Fprintf(out, "%-15s %7d\n", g.name, q)
		if q[3] > max(q[1], q[2])+g.slack {
			rising = append(rising, fmt.Errorf("%s does not level off: %d by quarter, with a slack of %d", g.name, q, g.slack))
		}
	}
	return errors.Join(rising...)
}
