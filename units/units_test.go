package units

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"holdfast/e2e/innode"
	"holdfast/internal/cgroupfs"
)

func TestMain(m *testing.M) { innode.Main(m) }

const slice = "tested.slice"

func system(t *testing.T) *Manager {
	t.Helper()
	m := System()
	t.Cleanup(m.Close)
	must(t, m.Start(t.Context(), slice))
	return m
}

func systemctl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("systemctl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("systemctl %q: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// newScope describes a scope for a new process.
func newScope(t *testing.T) (Scope, *exec.Cmd) {
	t.Helper()
	cmd := innode.Spawn(t, innode.Cgroup(t), "echo; exec sleep infinity")
	return Scope{
		Name: t.Name() + "-" + rand.Text() + ".scope", Description: "tested", Slice: slice,
		PIDs: []int{cmd.Process.Pid}, KillSignal: syscall.SIGTERM, StopTimeout: time.Minute,
	}, cmd
}

func TestAScopeFromStartToStop(t *testing.T) {
	m, ctx := system(t), t.Context()
	scope, cmd := newScope(t)
	scope.KillSignal = syscall.SIGUSR1
	must(t, m.StartScope(ctx, scope))

	actual, err := cgroupfs.Of(cmd.Process.Pid)
	must(t, err)
	if path, err := m.ScopeCgroup(ctx, scope.Name); err != nil || path != actual.Path {
		t.Errorf("the scope has cgroup %q, %v; its process has %q", path, err, actual.Path)
	}
	if path, err := m.SliceCgroup(ctx, slice); err != nil || path != filepath.Dir(actual.Path) {
		t.Errorf("the slice has cgroup %q, %v; its process has %q", path, err, actual.Path)
	}
	if live, err := m.ListLive(ctx, t.Name()+"-*"); err != nil || len(live) != 1 || live[0] != (Unit{scope.Name, "tested"}) {
		t.Errorf("listed %v, %v", live, err)
	}
	if err := m.StartScope(ctx, scope); !errors.Is(err, ErrExists) || !errors.Is(err, ErrRefused) {
		t.Errorf("a second start gives %v", err)
	}

	must(t, m.Stop(ctx, scope.Name))
	if err := cmd.Wait(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGUSR1 {
		t.Errorf("the process ended with %v", err)
	}
	if live, err := m.ListLive(ctx, t.Name()+"-*"); err != nil || len(live) > 0 {
		t.Errorf("after the stop, listed %v, %v", live, err)
	}
	must(t, m.Stop(ctx, scope.Name))
}

func TestPropertiesSurviveAReload(t *testing.T) {
	m := system(t)
	scope, _ := newScope(t)
	scope.Description, scope.StopTimeout = "50%n\nof it\\", 0
	scope.Before, scope.After = []string{"later.service"}, []string{"earlier.service"}
	scope.Limits = Limits{MemoryMax: 64 << 20, MemoryLow: 32 << 20, CPUWeight: 7, CPUs: []int{0, 9}, Tasks: 12}
	must(t, m.StartScope(t.Context(), scope))
	check := func(when string) {
		for name, want := range map[string]string{
			"Description": "50%n_of it_", "TimeoutStopUSec": "1ms", "Before": "later.service", "After": "earlier.service",
			"MemoryMax": "67108864", "MemorySwapMax": "0", "MemoryLow": "33554432", "CPUWeight": "7", "AllowedCPUs": "0 9", "TasksMax": "12",
		} {
			got := systemctl(t, "show", "--value", "--property", name, scope.Name)
			if !strings.Contains(" "+got+" ", " "+want+" ") {
				t.Errorf("%s, %s is %q; want %q", when, name, got, want)
			}
		}
	}
	check("at first")
	systemctl(t, "daemon-reload")
	check("after a reload")
}

func TestStartsRunSideBySide(t *testing.T) {
	m := system(t)
	var starts errgroup.Group
	for range 40 {
		scope, _ := newScope(t)
		starts.Go(func() error { return m.StartScope(t.Context(), scope) })
	}
	must(t, starts.Wait())
	if live, err := m.ListLive(t.Context(), t.Name()+"-*"); err != nil || len(live) != 40 {
		t.Errorf("listed %d, %v", len(live), err)
	}
}

func TestRefusals(t *testing.T) {
	m, ctx := system(t), t.Context()
	if err := m.Start(ctx, "absent.service"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing unit gives %v", err)
	}
	if service, err := m.Service(ctx, "absent.service"); err != nil || service != (Service{}) {
		t.Errorf("a missing service reads as %+v, %v", service, err)
	}
	install(t, "failing.service", "Type=oneshot\nExecStart=/bin/false")
	if err := m.Start(ctx, "failing.service"); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), `"failed"`) {
		t.Errorf("a failed job gives %v", err)
	}
}

func install(t *testing.T, name, settings string) {
	t.Helper()
	must(t, os.WriteFile("/run/systemd/system/"+name, []byte("[Service]\n"+settings+"\n"), 0o644))
	systemctl(t, "daemon-reload")
}

func TestServiceTellsAStopFromARestart(t *testing.T) {
	m := system(t)
	for _, job := range []string{"stop", "restart"} {
		name := "slow-" + job + ".service"
		install(t, name, "ExecStart=/bin/sleep infinity\nExecStop=/bin/sleep infinity\nKillMode=mixed")
		must(t, m.Start(t.Context(), name))
		running, err := m.Service(t.Context(), name)
		if err != nil || !running.Loaded || running.MainPID == 0 || running.KillMode != "mixed" || running.Job != "" || running.ShuttingDown {
			t.Fatalf("a running service reads as %+v, %v", running, err)
		}
		systemctl(t, "--no-block", job, name)
		if ending, err := m.Service(t.Context(), name); err != nil || ending.Job != job {
			t.Errorf("during a %s it reads as %+v, %v", job, ending, err)
		}
	}
}

func TestADaemonGetsItsWordsAsGivenAndIsRestarted(t *testing.T) {
	m, ctx := system(t), t.Context()
	const name, word = "daemon.service", "${HOME} $PATH %n"
	const script = `import os, signal, socket
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
signal.pause()`
	must(t, m.StartDaemon(ctx, Daemon{Name: name, Description: "tested", Command: []string{"/usr/bin/python3", "-c", script, word}}))
	t.Cleanup(func() { systemctl(t, "stop", name) })
	first, err := m.Service(ctx, name)
	must(t, err)
	if first.MainPID == 0 {
		t.Fatal("it has no process")
	}
	pid := systemctl(t, "show", "--value", "--property=MainPID", name)
	if words, err := os.ReadFile("/proc/" + pid + "/cmdline"); err != nil || !strings.HasSuffix(string(words), "\x00"+word+"\x00") {
		t.Errorf("it runs as %q, %v", words, err)
	}
	must(t, syscall.Kill(first.MainPID, syscall.SIGKILL))
	innode.Eventually(t, "it runs again", func() bool {
		next, err := m.Service(ctx, name)
		return err == nil && next.MainPID != 0 && next.MainPID != first.MainPID
	})
}

// freeze stops the node's systemd, or another unit's processes.
func freeze(t *testing.T, cgroupPath string) (thaw func()) {
	t.Helper()
	ref, err := cgroupfs.At(cgroupPath)
	must(t, err)
	write := func(value string) {
		must(t, os.WriteFile(cgroupfs.Mount+cgroupPath+"/cgroup.freeze", []byte(value), 0))
	}
	thaw = func() { write("0") }
	t.Cleanup(thaw)
	write("1")
	innode.Eventually(t, "it is frozen", func() bool {
		frozen, err := ref.Counter("cgroup.events", "frozen")
		return err == nil && frozen == 1
	})
	return thaw
}

func TestCallsToAFrozenSystemdTimeOut(t *testing.T) {
	connected, unconnected := system(t), System()
	defer unconnected.Close()
	thaw := freeze(t, "/init.scope")

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	const calls = 100
	results := make(chan error, calls)
	for i := range calls {
		go func() {
			// Together these overfill the socket, so that writes block too.
			_, err := []*Manager{connected, unconnected}[i%2].ListLive(ctx, strings.Repeat("x", 512<<10))
			results <- err
		}()
	}
	innode.Eventually(t, "every call has returned", func() bool { return len(results) == calls })
	for range calls {
		if err := <-results; !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrRefused) {
			t.Fatalf("got %v", err)
		}
	}

	thaw()
	must(t, connected.Start(t.Context(), slice))
	must(t, unconnected.Start(t.Context(), slice))
}

func TestAFrozenBusDoesNotMatter(t *testing.T) {
	systemctl(t, "start", "dbus.service")
	freeze(t, "/system.slice/dbus.service")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	m := System()
	defer m.Close()
	if live, err := m.ListLive(ctx, "init.scope"); err != nil || len(live) != 1 {
		t.Errorf("listed %v, %v", live, err)
	}
}

func TestTheBusServesWhenThePrivateSocketIsOutOfReach(t *testing.T) {
	m := newManager(filepath.Join(t.TempDir(), "absent"), System().bus)
	defer m.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	must(t, m.Start(ctx, slice))
	scope, _ := newScope(t)
	must(t, m.StartScope(ctx, scope))
}

func TestItReconnectsAfterAReexec(t *testing.T) {
	m := system(t)
	before, _ := newScope(t)
	must(t, m.StartScope(t.Context(), before))
	old, err := m.connect(t.Context())
	must(t, err)
	systemctl(t, "daemon-reexec")
	innode.Eventually(t, "systemd has hung up", func() bool { return !old.bus.Connected() })
	// systemctl returns before the new systemd listens.
	innode.Eventually(t, "the scope is listed again", func() bool {
		live, err := m.ListLive(t.Context(), before.Name)
		return err == nil && len(live) == 1
	})
	after, _ := newScope(t)
	must(t, m.StartScope(t.Context(), after))
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	m := system(t)
	idle, err := m.connect(t.Context())
	must(t, err)
	innode.Eventually(t, "it has hung up", func() bool { return !idle.bus.Connected() })
	must(t, m.Start(t.Context(), slice))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
