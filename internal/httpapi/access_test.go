package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

// begin sends the head of a request, and holds its body back.
func (r *streamRig) begin(head string) net.Conn {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", strings.TrimPrefix(r.address, "http://"))
	schedulertest.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s\r\nHost: holdfast\r\nContent-Length: 20\r\n\r\n", head)
	schedulertest.Must(r.t, err)
	return conn
}

func TestRevokingEndsAWriteThatIsUnderWay(t *testing.T) {
	r := newStreamRig(t)
	conn := r.begin("PUT " + wire.TokensPath + " HTTP/1.1\r\nX-Nomad-Token: full\r\nExpect: 100-continue")
	answer := bufio.NewReader(conn)
	line, err := answer.ReadString('\n')
	schedulertest.Must(t, err)
	schedulertest.Equal(t, "the first answer", line, "HTTP/1.1 100 Continue\r\n")
	r.Write(state.PutToken("full", nil))
	rest, _ := io.ReadAll(answer) // until it hangs up
	schedulertest.Equal(t, "what follows", strings.TrimSpace(string(rest)), "")
}

func TestAStrangerCannotHoldAConnection(t *testing.T) {
	r := newStreamRig(t)
	for _, head := range []string{"PUT /v1/jobs HTTP/1.1", "OPTIONS * HTTP/1.1"} {
		answer, _ := io.ReadAll(r.begin(head)) // until it hangs up
		if !strings.HasPrefix(string(answer), "HTTP/1.1 403") {
			t.Errorf("%s: got %q", head, answer)
		}
	}
}

func TestAFilterThatWouldTakeHoursIsRefused(t *testing.T) {
	r := newStreamRig(t)
	for depth, want := range map[int]int{3: http.StatusOK, 8: http.StatusBadRequest} {
		filter := strings.Repeat("all Attributes as a { ", depth) + `Name != ""` + strings.Repeat(" }", depth)
		answer := r.open("reader", "/v1/nodes?filter="+url.QueryEscape(filter))
		_ = answer.Body.Close()
		schedulertest.Equal(t, filter, answer.StatusCode, want)
	}
}

func TestStoppingAStoppedJobIsAnEventToo(t *testing.T) {
	r := newStreamRig(t)
	r.Run(schedulertest.Job{ID: "web"})
	for range 3 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, r.address+"/v1/job/web", http.NoBody)
		schedulertest.Must(t, err)
		request.Header.Set("X-Nomad-Token", "full")
		answer, err := http.DefaultClient.Do(request)
		schedulertest.Must(t, err)
		_ = answer.Body.Close()
	}
	stops, evaluations := 0, map[string]bool{}
	for _, event := range r.history("topic=Job&topic=Evaluation") {
		if event.Type == "JobDeregistered" {
			stops++
		} else if event.Topic == "Evaluation" {
			evaluations[event.Key] = true
		}
	}
	schedulertest.Equal(t, "stops", stops, 3)
	schedulertest.Equal(t, "evaluations", len(evaluations), 4)
}
