package health

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

var started = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// play adds one result a second: p, w or c. It returns the statuses in those letters, with - for
// pending, and in capitals where a restart is called for.
func play(definition api.ServiceCheck, results string) (string, Score) {
	check, statuses := Check{ServiceCheck: definition}, ""
	score := NewScore(check, started, started)
	for i, letter := range results {
		status := map[rune]Status{'p': Passing, 'w': Warning, 'c': Critical}[letter]
		restart := score.Add(check, Result{Status: status, At: started.Add(time.Duration(i+1) * time.Second)})
		letters := map[Status]string{Pending: "-?", Passing: "pP", Warning: "wW", Critical: "cC"}[score.Status]
		if restart {
			statuses += letters[1:]
		} else {
			statuses += letters[:1]
		}
	}
	return statuses, score
}

func restartAfter(limit int, grace time.Duration, ignoreWarnings bool) *api.CheckRestart {
	return &api.CheckRestart{Limit: limit, Grace: &grace, IgnoreWarnings: ignoreWarnings}
}

func TestThresholdsAndRestarts(t *testing.T) {
	for name, row := range map[string]struct {
		check         api.ServiceCheck
		results, want string
	}{
		"by default each result counts": {api.ServiceCheck{}, "pcwp", "pcwp"},
		"success_before_passing":        {api.ServiceCheck{SuccessBeforePassing: 2}, "pcppp", "-ccpp"},
		"failures_before_critical":      {api.ServiceCheck{FailuresBeforeCritical: 3}, "pccpccc", "ppppppc"},
		"failures_before_warning":       {api.ServiceCheck{FailuresBeforeWarning: 2, FailuresBeforeCritical: 3}, "cccp", "-wcp"},
		"initial_status":                {api.ServiceCheck{InitialStatus: "passing", FailuresBeforeCritical: 2}, "cc", "pc"},
		"a limit counts in a row":       {api.ServiceCheck{CheckRestart: restartAfter(2, 0, false)}, "cpcc", "cpcC"},
		"a limit of 0 never restarts":   {api.ServiceCheck{CheckRestart: restartAfter(0, 0, false)}, "ccc", "ccc"},
		"the grace does not count":      {api.ServiceCheck{CheckRestart: restartAfter(2, 3*time.Second, false)}, "cccc", "cccC"},
		"warnings count":                {api.ServiceCheck{CheckRestart: restartAfter(2, 0, false)}, "cw", "cW"},
		"ignore_warnings":               {api.ServiceCheck{CheckRestart: restartAfter(2, 0, true)}, "cwcc", "cwcC"},
	} {
		if got, _ := play(row.check, row.results); got != row.want {
			t.Errorf("%s: %s gives %s, want %s", name, row.results, got, row.want)
		}
	}
}

func TestGoodSinceIsTheStartOfTheLastGoodStretch(t *testing.T) {
	for onUpdate, want := range map[string]time.Duration{api.OnUpdateRequireHealthy: 5 * time.Second, api.OnUpdateIgnoreWarn: 3 * time.Second} {
		if _, score := play(api.ServiceCheck{OnUpdate: onUpdate}, "pcpwpp"); score.GoodSince.Sub(started) != want {
			t.Errorf("%s: good since %v, want %v after the start", onUpdate, score.GoodSince, want)
		}
	}
}

func TestAScriptsExitCodeIsReadAsNagiosMeansIt(t *testing.T) {
	for code, want := range map[int]Status{0: Passing, 1: Warning, 2: Critical, 137: Critical} {
		if got := ScriptResult(code, "").Status; got != want {
			t.Errorf("exit %d is %s, want %s", code, got, want)
		}
	}
}
