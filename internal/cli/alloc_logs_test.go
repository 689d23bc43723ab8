package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// serveLog serves stdout as two rotated files, with later added for a follower. It cuts off every
// answer after two frames, as an agent that restarts would.
func serveLog(t *testing.T, written, later string) *mockAgent {
	const frameSize = 700
	m := newAgent(t)
	m.addJob("default", "web")
	m.addAlloc(allocA, "web")
	m.detail.Outcome = outcomeSucceeded // or a follower of the job would wait for more
	rotatedAt := len(written) / 2
	m.HandleFunc("GET /v1/client/fs/logs/"+allocA, func(w http.ResponseWriter, r *http.Request) {
		text := written
		if r.FormValue("follow") == "true" {
			text += later
		}
		if r.FormValue("type") == "stderr" {
			_ = json.NewEncoder(w).Encode(api.StreamFrame{File: "err.0", Offset: 5, Data: []byte("oops\n")})
			return
		}
		at, _ := strconv.Atoi(r.FormValue("offset"))
		if r.FormValue("file") == "out.1" {
			at += rotatedAt
		} else if r.FormValue("origin") == "end" {
			at = max(len(text)-at, 0)
		}
		for sent := 0; at < len(text); sent++ {
			if sent == 2 {
				_ = http.NewResponseController(w).Flush()
				panic(http.ErrAbortHandler)
			}
			file, base, end := "out.1", rotatedAt, min(at+frameSize, len(text))
			if at < rotatedAt {
				file, base, end = "out.0", 0, min(end, rotatedAt)
			}
			_, _ = fmt.Fprint(w, "{}")
			_ = json.NewEncoder(w).Encode(api.StreamFrame{File: file, Offset: int64(end - base), Data: []byte(text[at:end])})
			at = end
		}
	})
	return m
}

func TestLogsAreExactAcrossBrokenStreams(t *testing.T) {
	var lines []string
	for i := range 12 {
		lines = append(lines, fmt.Sprintf("\x1b[1m%d %s\n", i, strings.Repeat("x", 400)))
	}
	last := func(n int) string { return strings.Join(lines[len(lines)-n:], "") }
	m := serveLog(t, last(12), "later\n")
	for flags, want := range map[string]string{
		"-stdout":           last(12),
		"-tail":             last(10),
		"-tail -n 1":        last(1),
		"-n 99":             last(12),
		"-c 3":              "xx\n",
		"-f -stdout -n 7":   last(7) + "later\n",
		"-f -stdout -n 0":   "later\n",
		"-stderr":           "oops\n",
		"-job -task=server": last(12),
	} {
		m.run(append([]string{"logs", "web"}, strings.Fields(flags)...)...).exits(0).printsExactly(want)
	}
	m.run("logs", "-f", "3f2a").exits(0).printsExactly(last(12) + "later\n").notes("oops\n")
}

func TestLogsOfATaskThatHasWrittenNothing(t *testing.T) {
	m := serveLog(t, "", "first\n")
	m.run("logs", "web").exits(0).printsExactly("").notes("Try -stderr")
	m.run("logs", "-f", "-stdout", "-tail", "web").exits(0).printsExactly("first\n")
}

func TestFollowingAJobLabelsWholeLinesAndTakesInLaterAllocations(t *testing.T) {
	m := newAgent(t)
	m.addJob("default", "web")
	m.job.TaskGroups = []*api.TaskGroup{{Name: new("app"), Count: new(2), Tasks: []*api.Task{{Name: "server"}}}}
	m.addAlloc(allocA, "web")
	m.steps = []func(){func() { m.addAlloc(allocB, "web") }, func() { m.detail.Outcome = outcomeStopped }}
	m.HandleFunc("GET /v1/client/fs/logs/{id}", func(w http.ResponseWriter, _ *http.Request) {
		for _, data := range []string{"on", "e\ntwo\nno e", "nd"} {
			_ = json.NewEncoder(w).Encode(api.StreamFrame{File: "out.0", Data: []byte(data)})
		}
	})
	got := m.run("logs", "-f", "-stdout", "web").exits(0)
	for _, label := range []string{"3f2a9c1e app[0] server | ", "3f2b7777 app[0] server | "} {
		got.prints(label+"one\n", label+"two\n", label+"no end\n")
	}
	m.run("logs", "-f", "web", "nope").exits(1).notes(`it has "server" in group "app"`)
}
