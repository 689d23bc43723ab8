package cgroupfs

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"holdfast/e2e/innode"
)

func TestMain(m *testing.M) { innode.Main(m) }

const sleeper = "echo; exec sleep infinity"

func newRef(t *testing.T) Ref {
	t.Helper()
	ref, err := At(innode.Cgroup(t))
	must(t, err)
	return ref
}

func populated(t *testing.T, ref Ref) bool {
	t.Helper()
	is, err := ref.Populated()
	must(t, err)
	return is
}

func TestProcessesIncludeThoseBelow(t *testing.T) {
	ref := newRef(t)
	if populated(t, ref) {
		t.Fatal("a new cgroup is populated")
	}
	must(t, os.Mkdir(Mount+ref.Path+"/below", 0o755))
	below := innode.Spawn(t, ref.Path+"/below", sleeper).Process.Pid
	if !populated(t, ref) {
		t.Error("a process below does not count")
	}
	within := innode.Spawn(t, ref.Path, sleeper).Process.Pid
	if pids, err := ref.Processes(); err != nil || !slices.Equal(pids, []int{within, below}) {
		t.Errorf("got %v, %v; want %d and %d", pids, err, within, below)
	}
	if own, err := Of(within); err != nil || own != ref {
		t.Errorf("the process is in %v, %v; want %v", own, err, ref)
	}
}

func TestKillEndsForkersThatIgnoreSignals(t *testing.T) {
	for name, kill := range map[string]func(Ref) error{
		"with cgroup.kill": Ref.Kill,
		"without": func(ref Ref) error {
			dir, err := ref.open()
			if err != nil {
				return err
			}
			defer dir.close()
			return killFrozen(dir)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ref, neighbour := newRef(t), newRef(t)
			spared := innode.Spawn(t, neighbour.Path, sleeper)
			must(t, os.Mkdir(Mount+ref.Path+"/below", 0o755))
			const forker = "trap '' TERM INT HUP; echo; for i in $(seq 300); do setsid sleep infinity & done; wait"
			innode.Spawn(t, ref.Path+"/below", sleeper)
			innode.Spawn(t, ref.Path, forker)
			innode.Eventually(t, "it forks", func() bool {
				pids, err := ref.Processes()
				return err == nil && len(pids) > 10
			})
			must(t, kill(ref))
			innode.Eventually(t, "the cgroup is empty", func() bool { return !populated(t, ref) })
			if state, err := os.ReadFile(Mount + ref.Path + "/cgroup.freeze"); err != nil || string(state) != "0\n" {
				t.Errorf("cgroup.freeze is %q, %v", state, err)
			}
			checkNotKilled(t, spared.Process)
		})
	}
}

// checkNotKilled ends the process with SIGTERM, which an earlier SIGKILL would outrank.
func checkNotKilled(t *testing.T, process *os.Process) {
	t.Helper()
	must(t, process.Signal(syscall.SIGTERM))
	state, err := process.Wait()
	must(t, err)
	if state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("a bystander ended with %v", state)
	}
}

func TestARemovedCgroupStaysEmptyWhenItsNameIsTaken(t *testing.T) {
	ref := newRef(t)
	checkEmpty := func() {
		t.Helper()
		if pids, err := ref.Processes(); err != nil || len(pids) > 0 || populated(t, ref) {
			t.Errorf("it is not empty: %v, %v", pids, err)
		}
		if _, err := ref.Counter("cgroup.events", "populated"); !IsGone(err) {
			t.Errorf("a counter gives %v", err)
		}
		must(t, ref.Kill())
	}
	must(t, os.Remove(Mount+ref.Path))
	checkEmpty()
	if _, err := At(ref.Path); !IsGone(err) {
		t.Errorf("At gives %v", err)
	}
	must(t, os.Mkdir(Mount+ref.Path, 0o755))
	later := innode.Spawn(t, ref.Path, sleeper)
	checkEmpty()
	checkNotKilled(t, later.Process)
}

func TestCounterWantsTheWholeKey(t *testing.T) {
	if _, err := newRef(t).Counter("cgroup.events", "pop"); err == nil || IsGone(err) || !strings.Contains(err.Error(), `"pop"`) {
		t.Errorf("got %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
