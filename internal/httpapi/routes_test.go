package httpapi

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var pathParameter = regexp.MustCompile(`\{(\w+)(\.\.\.)?\}`)

func TestTheManualHasEachRouteWithItsAccess(t *testing.T) {
	served := map[string]access{}
	for _, route := range new(API).routeTable() {
		served[route.method+" "+pathParameter.ReplaceAllString(route.path, ":$1")] = route.access
	}
	manual, err := os.ReadFile("../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]access{}
	for line := range strings.Lines(string(manual)) {
		if !strings.HasPrefix(line, "| `/v1/") {
			continue
		}
		cells := strings.Split(line, "|")
		for method := range strings.SplitSeq(cells[2], ",") {
			method, starred := strings.CutSuffix(strings.TrimSpace(method), `\*`)
			for path := range strings.SplitSeq(cells[1], ",") {
				documented[method+" "+strings.Trim(path, "` ")] = map[bool]access{false: anyAccess, true: fullAccess}[starred]
			}
		}
	}
	if !maps.Equal(served, documented) {
		t.Errorf("docs/api.md differs from the routes (-served +documented):\n%s", cmp.Diff(served, documented))
	}
}

func TestReadOnlyCallersAreRefusedAllThatChangesOrReveals(t *testing.T) {
	a := &API{Audit: slog.New(slog.DiscardHandler)}
	for _, route := range a.routeTable() {
		if route.access == anyAccess {
			if route.method != get && route.path != "/v1/search" {
				t.Errorf("%s %s is open to read-only callers", route.method, route.path)
			}
			continue
		}
		for _, method := range map[string][]string{get: {get}, put: {put, http.MethodPost}, del: {del}}[route.method] {
			answer := httptest.NewRecorder()
			a.router().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, pathParameter.ReplaceAllString(route.path, "x"), http.NoBody))
			if answer.Code != http.StatusForbidden {
				t.Errorf("%s %s: got %d %s", method, route.path, answer.Code, answer.Body)
			}
		}
	}
}
