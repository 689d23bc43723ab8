package httpapi_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/wire"
)

// The rig's node loop never runs, which is how one that hangs looks.
func TestDiagnosisAnswersWhileTheNodeLoopHangs(t *testing.T) {
	r := newStreamRig(t)
	r.Run(schedulertest.Job{ID: "web"})
	for _, request := range []struct {
		token, path string
		status      int
		want        string
	}{
		{"full", wire.GoroutinesPath, http.StatusOK, "goroutine "},
		{"full", wire.HeapPath, http.StatusOK, "\x1f\x8b"},
		{"full", wire.StatePath, http.StatusOK, `"ID":"web"`},
		{"reader", wire.WhyPath + "?target=web", http.StatusOK, "node loop does not answer"},
		{"reader", wire.GoroutinesPath, http.StatusForbidden, ""},
		{"reader", wire.HeapPath, http.StatusForbidden, ""},
		{"reader", wire.StatePath, http.StatusForbidden, ""},
		{"reader", wire.WhyPath, http.StatusBadRequest, "target is missing"},
		{"reader", wire.UsagePath + "?over=1h", http.StatusBadRequest, "up to 1m"},
	} {
		answer := r.open(request.token, request.path)
		body, err := io.ReadAll(answer.Body)
		_ = answer.Body.Close()
		schedulertest.Must(t, err)
		if answer.StatusCode != request.status || !strings.Contains(string(body), request.want) {
			t.Errorf("%s for %s: got %d %.300s, want %d with %q", request.path, request.token, answer.StatusCode, body, request.status, request.want)
		}
	}
}
