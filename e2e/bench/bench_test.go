package main

import (
	"bufio"
	"regexp"
	"strings"
	"testing"
	"time"
)

func roundsWithStarts(starts ...float64) []round {
	var rounds []round
	for _, start := range starts {
		r := round{}
		for _, f := range figures {
			r[f.name] = 1
		}
		r[startAll] = start
		rounds = append(rounds, r)
	}
	return rounds
}

func TestTheMedianIsJudged(t *testing.T) {
	for _, c := range []struct {
		name   string
		rounds []round
		tasks  int
		row    string
		missed bool
	}{
		{"one slow round", roundsWithStarts(9000, 1000, 2000), 200, `runs +2000 ms +1000-9000 +3000 ms +met`, false},
		{"one fast round", roundsWithStarts(1000, 3000, 3200, 9000), 200, `runs +3100 ms +1000-9000 +3000 ms +MISSED`, true},
		{"more tasks than the targets are for", roundsWithStarts(9000), 1000, `runs +9000 ms +9000-9000 *\n`, false},
	} {
		var out strings.Builder
		err := report(&out, c.rounds, c.tasks)
		if (err != nil) != c.missed || !regexp.MustCompile(c.row).MatchString(out.String()) {
			t.Errorf("%s: got %v, and:\n%s", c.name, err, &out)
		}
	}
}

func TestAnUnmeasuredFigureIsNotMet(t *testing.T) {
	rounds := roundsWithStarts(1000, 1000)
	delete(rounds[1], stopAll)
	if err := report(new(strings.Builder), rounds, targetTasks); err == nil {
		t.Error("the report passed")
	}
}

func TestNotes(t *testing.T) {
	await := func(text string) (note, error) {
		return (&notes{lines: bufio.NewReader(strings.NewReader(text))}).await("started", 2)
	}
	if last, err := await("started a 20\nstarted b 10\n"); err != nil || last.task != "a" || !last.at.Equal(time.UnixMicro(20)) {
		t.Errorf("the latest note is %+v, %v", last, err)
	}
	for _, text := range []string{"started a 1\n", "started a 1\nstarted a 2\nstarted b 3\n", "started a 1\nstopped b 2\n"} {
		if _, err := await(text); err == nil {
			t.Errorf("%q counts as two starts", text)
		}
	}
}
