package reattach

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// answer is what one source says of a run.
type answer int

const (
	unread answer = iota
	no
	yes
)

var answers = []answer{unread, no, yes}

func (a answer) about(key string) map[string]bool {
	return map[answer]map[string]bool{no: {}, yes: {key: true}}[a]
}

// situation is one combination of all that Plan can be told about a run.
type situation struct {
	Record
	Rebooted, InKeeper, ExitOnDisk, ScopeLives answer
	Kept                                       Kept
}

func (s situation) world() World {
	world := World{Exits: s.ExitOnDisk.about("run"), Scopes: s.ScopeLives.about("scope")}
	world.Boot = map[answer]string{no: "first", yes: "second"}[s.Rebooted]
	world.Kept = map[answer]map[string]Kept{no: {}, yes: {"run": s.Kept}}[s.InKeeper]
	return world
}

func everySituation() (all []situation) {
	for bits := range 1 << 6 {
		bit := func(n int) bool { return bits>>n&1 == 1 }
		for digits := range 3 * 3 * 3 * 3 {
			all = append(all, situation{
				Record:   Record{Run: "run", Scope: "scope", Boot: "first", Started: bit(0), Stopping: bit(1)},
				Kept:     Kept{Scope: "scope", Released: bit(2), Stopping: bit(3), Exited: bit(4), Settled: bit(5)},
				Rebooted: answers[digits%3], InKeeper: answers[digits/3%3], ExitOnDisk: answers[digits/9%3], ScopeLives: answers[digits/27],
			})
		}
	}
	return all
}

// evidence names the one verb that what is known proves right. With no proof, that is Wait.
func (s situation) evidence() Verb {
	sameBoot := s.Rebooted == no
	released, unreleased := s.InKeeper == yes && s.Kept.Released, s.InKeeper == yes && !s.Kept.Released
	traceless := s.InKeeper == no && s.ExitOnDisk == no
	mayLive := sameBoot && (released && !s.Kept.Exited || traceless && s.Started)
	switch {
	case s.Rebooted == yes && s.ExitOnDisk != unread, sameBoot && (released && s.Kept.Exited || s.InKeeper == no && s.ExitOnDisk == yes):
		return Finish
	case sameBoot && !s.Started && (unreleased || traceless && s.ScopeLives == no):
		return CleanUp
	case mayLive && (s.Stopping || released && s.Kept.Stopping):
		return Resume
	case mayLive:
		return Adopt
	}
	return Wait
}

func TestEveryRecordedRunGetsTheVerbThatTheEvidenceProves(t *testing.T) {
	for _, s := range everySituation() {
		actions := Plan([]Record{s.Record}, s.world())
		if len(actions) != 1 || actions[0].Verb != s.evidence() || actions[0].Reason == "" || actions[0].Run != "run" || actions[0].Scope != "scope" {
			t.Fatalf("%+v: got %+v, want %q with a reason", s, actions, s.evidence())
		}
	}
}

func TestTheUnknownNeverLetsATaskRunAgain(t *testing.T) {
	for _, s := range everySituation() {
		verb := Plan([]Record{s.Record}, s.world())[0].Verb
		if verb != Finish && verb != CleanUp {
			continue
		}
		// The verb must stand whatever each unread source would have said.
		for name, source := range map[string]*answer{"boot": &s.Rebooted, "keeper": &s.InKeeper, "disk": &s.ExitOnDisk, "systemd": &s.ScopeLives} {
			if *source != unread {
				continue
			}
			for _, *source = range []answer{no, yes} {
				if informed := Plan([]Record{s.Record}, s.world())[0].Verb; informed != verb {
					t.Fatalf("%+v: %q with the %s unread, but %q once it is read", s, verb, name, informed)
				}
			}
			*source = unread
		}
	}
}

func TestWhatHasNoRecordIsLeftUnlessItIsProvenOver(t *testing.T) {
	for _, s := range everySituation() {
		var want []Verb
		switch {
		case s.InKeeper == yes && (!s.Kept.Released || s.Kept.Exited && s.Kept.Settled):
			want = []Verb{CleanUp}
		case s.InKeeper == yes, s.InKeeper == no && s.ScopeLives == yes:
			want = []Verb{Leave}
		}
		var got []Verb
		for _, action := range Plan(nil, s.world()) {
			got = append(got, action.Verb)
		}
		if !cmp.Equal(got, want) {
			t.Fatalf("%+v: got %q, want %q", s, got, want)
		}
	}
}

func TestActionsComeInOrderWithTheirReasons(t *testing.T) {
	got := Plan([]Record{
		{Run: "web", Scope: "web.scope", Boot: "now", Started: true},
		{Run: "cron", Scope: "cron.scope", Boot: "before", Started: true},
	}, World{
		Boot: "now", Exits: map[string]bool{},
		Kept:   map[string]Kept{"web": {Scope: "web.scope", Released: true}, "b": {Scope: "b.scope", Released: true}, "a": {Scope: "a.scope"}},
		Scopes: map[string]bool{"web.scope": true, "b.scope": true, "other.scope": true, "ended.scope": false},
	})
	want := []Action{
		{Adopt, "web", "web.scope", "its scope and process match the record"},
		{Finish, "cron", "cron.scope", "the machine restarted while it ran"},
		{CleanUp, "a", "a.scope", "its start was cut short before it ran"},
		{Leave, "b", "b.scope", "the agent has no record of its job"},
		{Leave, "", "other.scope", "neither the agent nor the keeper has a record of it"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
