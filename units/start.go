package units

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// With any other mode, a unit that is ordered before a stopping one waits for that stop, which
// may be waiting for it; and at shutdown it is refused.
const startMode = "ignore-dependencies"

// Scope describes a transient scope.
type Scope struct {
	Name, Description string
	// Slice must have been started.
	Slice string
	PIDs  []int
	// Before and After order the scope's stop at shutdown, in reverse.
	Before, After []string
	// KillSignal and StopTimeout apply when systemd itself stops the scope.
	KillSignal  syscall.Signal
	StopTimeout time.Duration
	Limits      Limits
}

// Limits are a scope's share of the machine. A zero value sets nothing.
// systemd accepts a limit whose controller is missing, and does not enforce it.
type Limits struct {
	// MemoryMax also turns off swap, or the limit would only move memory there.
	MemoryMax uint64
	// MemoryLow is protected from reclaim.
	MemoryLow uint64
	// CPUWeight runs from 1 to 10000.
	CPUWeight uint64
	CPUs      []int
	// Tasks counts processes and threads.
	Tasks uint64
}

func (l Limits) properties() []systemd.Property {
	var properties []systemd.Property
	for name, value := range map[string]uint64{"MemoryMax": l.MemoryMax, "MemoryLow": l.MemoryLow, "CPUWeight": l.CPUWeight, "TasksMax": l.Tasks} {
		if value != 0 {
			properties = append(properties, set(name, value))
		}
	}
	if l.MemoryMax != 0 {
		properties = append(properties, set("MemorySwapMax", uint64(0)))
	}
	if len(l.CPUs) > 0 {
		mask := make([]byte, slices.Max(l.CPUs)/8+1)
		for _, cpu := range l.CPUs {
			mask[cpu/8] |= 1 << (cpu % 8)
		}
		properties = append(properties, set("AllowedCPUs", mask))
	}
	return properties
}

// StartScope makes the scope. Success does not prove that the processes are in it: check their cgroup.
func (m *Manager) StartScope(ctx context.Context, scope Scope) error {
	pids := make([]uint32, len(scope.PIDs))
	for i, pid := range scope.PIDs {
		pids[i] = uint32(pid)
	}
	properties := []systemd.Property{
		description(scope.Description),
		systemd.PropSlice(scope.Slice),
		systemd.PropPids(pids...),
		systemd.PropBefore(scope.Before...),
		systemd.PropAfter(scope.After...),
		set("KillSignal", int32(scope.KillSignal)),
		// To systemd, zero means no limit.
		set("TimeoutStopUSec", uint64(max(scope.StopTimeout, time.Millisecond).Microseconds())),
		set("CollectMode", "inactive-or-failed"),
		set("IOAccounting", true),
	}
	properties = append(properties, scope.Limits.properties()...)
	if !m.lacksOOMPolicy.Load() {
		// By default one OOM kill would stop the whole scope. Versions without the setting do nothing.
		err := m.startTransient(ctx, scope.Name, append(properties, set("OOMPolicy", "continue")))
		if !errors.Is(err, errUnknownProperty) {
			return err
		}
		m.lacksOOMPolicy.Store(true)
	}
	return m.startTransient(ctx, scope.Name, properties)
}

// Daemon describes a transient Type=notify service that is always restarted.
type Daemon struct {
	Name, Description string
	Command           []string
	// StoredDescriptors is the size of the service's descriptor store.
	StoredDescriptors int
	// Before and After order its stop at shutdown, in reverse.
	Before, After []string
}

// StartDaemon makes the service, and waits until it is ready.
func (m *Manager) StartDaemon(ctx context.Context, daemon Daemon) error {
	command := make([]string, len(daemon.Command))
	for i, word := range daemon.Command {
		command[i] = strings.ReplaceAll(word, "$", "$$") // or systemd expands variables
	}
	execStart := []struct {
		Path          string
		Args          []string
		IgnoreFailure bool
	}{{Path: daemon.Command[0], Args: command}}
	return m.startTransient(ctx, daemon.Name, []systemd.Property{
		description(daemon.Description),
		set("ExecStart", execStart),
		systemd.PropType("notify"),
		systemd.PropBefore(daemon.Before...),
		systemd.PropAfter(daemon.After...),
		set("Restart", "always"),
		set("KillMode", "mixed"), // what it leaves must not delay its restart
		set("StartLimitIntervalUSec", uint64(0)),
		set("FileDescriptorStoreMax", uint32(daemon.StoredDescriptors)),
		set("CollectMode", "inactive-or-failed"),
	})
}

// Start starts a slice or an installed unit, but none of its dependencies, and waits for the result.
func (m *Manager) Start(ctx context.Context, name string) error {
	return m.job(ctx, "start", "StartUnit", name, startMode)
}

// Stop stops a unit, and waits for the result. A unit that is not loaded counts as stopped.
func (m *Manager) Stop(ctx context.Context, name string) error {
	if err := m.job(ctx, "stop", "StopUnit", name, startMode); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (m *Manager) startTransient(ctx context.Context, name string, properties []systemd.Property) error {
	return m.job(ctx, "start", "StartTransientUnit", name, startMode, properties, []systemd.PropertyCollection{})
}

func (m *Manager) job(ctx context.Context, verb, method, name string, args ...any) error {
	if err := m.with(ctx, func(c *conn) error { return c.runJob(ctx, method, name, args...) }); err != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, name, err)
	}
	return nil
}

func set(name string, value any) systemd.Property {
	return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

// description keeps users' text to one line that reads the same after a daemon-reload,
// when systemd parses it back from a unit file.
func description(text string) systemd.Property {
	return systemd.PropDescription(strings.Map(func(r rune) rune {
		if r == '\\' || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, text))
}
