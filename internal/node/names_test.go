package node

import (
	"regexp"
	"strings"
	"testing"

	"holdfast/internal/model"
	"holdfast/internal/paths"
)

func TestScopeNames(t *testing.T) {
	name := func(job, task string) string {
		alloc := &model.Alloc{ID: "3f2a9c1e-7b1d-4c55-9e0a-5d6f8a1b2c3d", Job: model.JobKey{ID: job}}
		return scopeName(paths.System(paths.DefaultName), alloc, task, 1)
	}
	if got, want := name("web", "server"), "holdfast-web-3f2a9c1e-server-1.scope"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	plain := regexp.MustCompile(`^[a-zA-Z0-9._-]{1,255}$`)
	long := strings.Repeat("é", 100)
	seen := map[string]string{}
	for _, task := range []string{"a b", "a_b", "a/b", "a%b", "$(a)", "a\nb", long + "1", long + "2", strings.Repeat("x", 199) + "1", strings.Repeat("x", 199) + "2"} {
		got := name(long+"/dispatch-1", task)
		if !plain.MatchString(got) {
			t.Errorf("task %q gives %q", task, got)
		}
		if other, taken := seen[got]; taken {
			t.Errorf("tasks %q and %q share %s", task, other, got)
		}
		seen[got] = task
	}
}
