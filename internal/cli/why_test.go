package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"holdfast/internal/wire"
)

func TestAStopIsToldInOneLine(t *testing.T) {
	at := func(second int) time.Time { return time.Date(2026, 1, 2, 12, 0, second, 0, time.Local) }
	for want, stop := range map[string]wire.StopProgress{
		"stop ordered 12:00:01 by uid 1000; SIGINT sent 12:00:01; 2 processes left; SIGKILL at 12:00:06": {
			Reason: "job stopped by uid 1000", SignalAt: at(1), Signalled: true, KillAt: at(6),
		},
		"stop ordered 12:00:01 (node drained); SIGINT at 12:00:03; 2 processes left; SIGKILL at 12:00:08": {Reason: "node drained", SignalAt: at(3), KillAt: at(8)},
		"stop ordered 12:00:01 (node drained); SIGINT not sent yet; 2 processes left":                     {Reason: "node drained"},
	} {
		stop.OrderedAt, stop.Signal = at(1), "SIGINT"
		if got := describeStop(wire.TaskExplanation{Processes: 2, Stop: &stop}, at(2)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhyOfALargeJobShowsTheOddOneFirst(t *testing.T) {
	answer := wire.Explanation{Subject: `job "web"`, Job: &wire.JobExplanation{}}
	for i := range 200 {
		task := wire.TaskExplanation{Task: "server", State: "running", Processes: 1}
		if i == 150 {
			task = wire.TaskExplanation{Task: "server", State: "restarting", Reason: "\x1b[2Jexited", Account: wire.Account{Waiting: []wire.Wait{{For: "its next try"}}}}
		}
		answer.Allocations = append(answer.Allocations, wire.AllocExplanation{ID: allocA, Name: fmt.Sprintf("web.app[%d]", i), Tasks: []wire.TaskExplanation{task}})
	}
	m := newAgent(t)
	m.serve("GET "+wire.WhyPath, func(*http.Request) any { return answer })
	got := m.run("why", "web").exits(0).prints("(web.app[0]), and 198 more like it", "its next try")
	got.omits("\x1b")
	if lines := strings.Split(got.stdout, "\n"); len(lines) > 12 || !strings.Contains(lines[2], "web.app[150]") {
		t.Error("the output is long, or does not open with the allocation that waits")
	}
	m.run("why", "-verbose", "web").exits(0).prints("web.app[199]").omits("more like it")
}
