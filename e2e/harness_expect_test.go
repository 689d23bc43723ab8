package e2e

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

const (
	// patience is generous, since only a failing test uses it up.
	patience = 60 * time.Second
	// slack is what a busy host may add to a promised time.
	slack = 4 * time.Second
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until the condition holds.
func (n *node) eventually(what string, holds func() bool) {
	n.t.Helper()
	eventuallyEqual(n, what, holds, true)
}

// eventuallyEqual waits until get returns want, and else reports what it returned last.
func eventuallyEqual[T any](n *node, what string, get func() T, want T) {
	n.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 300*time.Millisecond) {
		got := get()
		if reflect.DeepEqual(got, want) {
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("waited %s for %s: got %s, want %s", patience, what, show(got), show(want))
		}
		time.Sleep(pause)
	}
}

func expectEqual[T any](n *node, what string, got, want T) {
	n.t.Helper()
	if !reflect.DeepEqual(got, want) {
		n.t.Errorf("%s: got %s, want %s", what, show(got), show(want))
	}
}

func (n *node) expectContains(what, text string, parts ...string) {
	n.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			n.t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func show(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("%q", text)
	}
	return fmt.Sprintf("%+v", value)
}

// leftovers lists every trace of a run: scopes, cgroups, processes, mounts, and the keeper's files and descriptors.
func (n *node) leftovers() string {
	n.t.Helper()
	return n.sh(`
set +e
systemctl list-units --all --plain --no-legend 'holdfast*.scope'
find /sys/fs/cgroup -type d -name 'holdfast*.scope'
grep -l 'holdfast.*\.scope' /proc/[0-9]*/cgroup
findmnt --raw --noheadings --output TARGET | grep -e '^/var/lib/holdfast/' -e '^/run/holdfast/secrets/'
find /run/holdfast-keeper -mindepth 1 \( -name '*.run' -o -type p \)
keeper=$(systemctl show --value --property=MainPID holdfast-keeper)
[ "$keeper" = 0 ] || ps -o pid=,stat=,args= --ppid "$keeper"
systemctl show --property=NFileDescriptorStore holdfast-keeper | grep -v '=0$'
true`)
}

// expectNothingLeft waits until no run has left a trace.
func (n *node) expectNothingLeft() {
	n.t.Helper()
	eventuallyEqual(n, "nothing to be left behind", n.leftovers, "")
}

// taskProcesses lists the PIDs in every scope, from the cgroup tree.
func (n *node) taskProcesses() []string {
	n.t.Helper()
	return strings.Fields(n.sh(`cat /sys/fs/cgroup/holdfast.slice/*.scope/cgroup.procs 2>/dev/null || true`))
}

func (n *node) expectWithin(what string, at, earliest, latest time.Time) {
	n.t.Helper()
	if at.Before(earliest) {
		n.t.Errorf("%s came %s too early", what, earliest.Sub(at))
	} else if at.After(latest) {
		n.t.Errorf("%s came %s too late", what, at.Sub(latest))
	}
}

// awaitDeath returns the time at which the process was first seen to be gone.
func (n *node) awaitDeath(pid int) time.Time {
	n.t.Helper()
	n.eventually(fmt.Sprintf("the end of PID %d", pid), func() bool { return !n.alive(pid) })
	return time.Now()
}
