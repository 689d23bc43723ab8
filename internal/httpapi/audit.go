package httpapi

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// Refusals are logged no more often, or a stranger could use up the journal's allowance for the agent.
const refusalInterval = time.Second

// refusals counts those that were not logged.
type refusals struct {
	mu      sync.Mutex
	logged  time.Time
	skipped int
}

// audited logs who made a request, and how it ended. Queries, bodies and errors can hold secrets, and are left out.
func (a *API) audited(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if readOnly(r) {
			a.auditRefusal(r, callerOf(r))
			return handle(w, r)
		}
		result := "broken off"
		defer func() { a.audit(r, callerOf(r), result) }()
		err := handle(w, r)
		if result = "done"; err != nil {
			result = fmt.Sprintf("failed with status %d", statusOf(err))
		}
		return err
	}
}

func (a *API) audit(r *http.Request, who caller, result string) {
	a.Audit.Info(fmt.Sprintf("%.16s %.256s by %s (%s): %s", r.Method, r.URL.EscapedPath(), who.name, who.detail, result), "audit", "1", "caller", who.name)
}

func (a *API) auditRefusal(r *http.Request, who caller) {
	a.refusals.mu.Lock()
	defer a.refusals.mu.Unlock()
	if time.Since(a.refusals.logged) < refusalInterval {
		a.refusals.skipped++
		return
	}
	result := "denied"
	if a.refusals.skipped > 0 {
		result += fmt.Sprintf("; %d earlier denials were not logged", a.refusals.skipped)
	}
	a.audit(r, who, result)
	a.refusals.logged, a.refusals.skipped = time.Now(), 0
}
