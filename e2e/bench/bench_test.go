package main

import (
	"bufio"
	"regexp"
	"strings"
	"testing"
	"time"
)

func starts(times ...float64) []round {
	var rounds []round
	for _, took := range times {
		rounds = append(rounds, round{startAll: took})
	}
	return rounds
}

func TestRatiosOfMediansAreJudged(t *testing.T) {
	for want, all := range map[string]results{
		`faster than Nomad +at least 30 +40 +met`:           {ours: starts(9000, 500, 1000), nomads: starts(40000)},
		`faster than Nomad +at least 30 +20 +MISSED`:        {ours: starts(500, 1000, 3000, 9000), nomads: starts(40000)},
		`times the floor +at most 2 +2.5 +MISSED`:           {ours: starts(1000), floors: starts(400)},
		`times the floor +at most 2 +NaN +NOT MEASURED`:     {ours: starts(1000), floors: append(starts(900), round{})},
		`start all, times that of 200 +at most 12 +11 +met`: {ours: starts(1000), oursLarge: starts(11000)},
	} {
		var out strings.Builder
		if err := report(&out, all); err == nil || !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("want an error for the other targets, and %q; got %v, and:\n%s", want, err, &out)
		}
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
