package cgroup_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"holdfast/cgroup"
	"holdfast/e2e/innode"
	"holdfast/internal/cgroupfs"
)

func TestMain(m *testing.M) { innode.Main(m) }

const sleeper = "echo; exec sleep infinity"

func newGroup(t *testing.T) cgroup.Group {
	t.Helper()
	group, err := cgroup.At(innode.Cgroup(t))
	must(t, err)
	return group
}

func newWatcher(t *testing.T) *cgroup.Watcher {
	t.Helper()
	watcher, err := cgroup.NewWatcher()
	must(t, err)
	t.Cleanup(func() { _ = watcher.Close() })
	return watcher
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestAt(t *testing.T) {
	must(t, cgroup.CheckUnified())
	if _, err := cgroup.At("/no-such-cgroup"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestWaitEmptyOutlastsTheMainProcess(t *testing.T) {
	group, watcher := newGroup(t), newWatcher(t)
	must(t, innode.Spawn(t, group.Path, "setsid sleep infinity & echo").Wait())
	if err := watcher.WaitEmpty(within(t, 50*time.Millisecond), group); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with a child left, got %v", err)
	}
	must(t, group.Kill())
	must(t, watcher.WaitEmpty(within(t, time.Minute), group))
}

func TestEveryWaiterReturnsOnlyOnceItsCgroupIsEmpty(t *testing.T) {
	for name, closed := range map[string]bool{"with inotify": false, "by rechecks alone": true} {
		t.Run(name, func(t *testing.T) {
			ctx, watcher := within(t, time.Minute), newWatcher(t)
			if closed {
				must(t, watcher.Close())
			}
			var waiters errgroup.Group
			var groups []cgroup.Group
			for range 20 {
				group := newGroup(t)
				groups = append(groups, group)
				innode.Spawn(t, group.Path, sleeper)
				for range 2 {
					waiters.Go(func() error {
						if err := watcher.WaitEmpty(ctx, group); err != nil {
							return err
						}
						// As systemd does. The kernel refuses it for a populated cgroup.
						if err := os.Remove(cgroupfs.Mount + group.Path); !cgroupfs.IsGone(err) {
							return err
						}
						return nil
					})
				}
			}
			for _, group := range groups {
				must(t, group.Kill())
			}
			must(t, waiters.Wait())
		})
	}
}

func TestALaterCgroupOfTheSameNameIsAnother(t *testing.T) {
	group := newGroup(t)
	must(t, os.Remove(cgroupfs.Mount+group.Path))
	if usage, err := group.Usage(); err == nil {
		t.Errorf("a removed cgroup uses %+v", usage)
	}
	must(t, os.Mkdir(cgroupfs.Mount+group.Path, 0o755))
	innode.Spawn(t, group.Path, sleeper)
	must(t, newWatcher(t).WaitEmpty(within(t, time.Minute), group))
	if pids, err := group.Processes(); err != nil || len(pids) > 0 {
		t.Errorf("it has %v, %v", pids, err)
	}
}

func TestUsageCountsMemoryAndCPU(t *testing.T) {
	group := newGroup(t)
	innode.Spawn(t, group.Path, `exec python3 -uc '
import signal, time
held = b"x" * (64 << 20)
while time.process_time() < 0.2: pass
print()
signal.pause()'`)
	usage, err := group.Usage()
	must(t, err)
	if usage.MemoryBytes < 64<<20 || usage.MemoryBytes > 128<<20 {
		t.Errorf("64 MiB count as %d bytes", usage.MemoryBytes)
	}
	if cpu := usage.UserCPU + usage.SystemCPU; cpu < 150*time.Millisecond || cpu > time.Minute {
		t.Errorf("200 ms of CPU count as %v", cpu)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
