package units

import (
	"context"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Unit is a loaded unit.
type Unit struct{ Name, Description string }

// ListLive lists the units that match a shell pattern and have not ended.
func (m *Manager) ListLive(ctx context.Context, pattern string) ([]Unit, error) {
	var loaded []systemd.UnitStatus
	err := m.with(ctx, func(c *conn) error {
		states := []string{"active", "activating", "deactivating", "reloading"}
		return c.call(ctx, managerPath, managerInterface+".ListUnitsByPatterns", states, []string{pattern}).Store(&loaded)
	})
	live := make([]Unit, len(loaded))
	for i, unit := range loaded {
		live[i] = Unit{Name: unit.Name, Description: unit.Description}
	}
	return live, err
}

// ScopeCgroup returns the path of a scope's cgroup, or "" if it has none.
func (m *Manager) ScopeCgroup(ctx context.Context, name string) (string, error) {
	return property[string](ctx, m, unitPath(name), "Scope", "ControlGroup")
}

// SliceCgroup returns the path of a slice's cgroup, or "" if it has none.
func (m *Manager) SliceCgroup(ctx context.Context, name string) (string, error) {
	return property[string](ctx, m, unitPath(name), "Slice", "ControlGroup")
}

// Service is what decides the meaning of a service's end.
type Service struct {
	// Loaded is false if there is no such unit.
	Loaded bool
	// MainPID is 0 while the service has no main process.
	MainPID int
	// KillMode is process, none, mixed or control-group.
	KillMode string
	// Job is the type of the job that is queued for the service, such as stop or restart, or "".
	Job string
	// ShuttingDown is true while the manager itself is stopping.
	ShuttingDown bool
}

// Service reads a service's state.
func (m *Manager) Service(ctx context.Context, name string) (Service, error) {
	path := unitPath(name)
	system, err := property[string](ctx, m, managerPath, "Manager", "SystemState")
	if err != nil {
		return Service{}, err
	}
	load, err := property[string](ctx, m, path, "Unit", "LoadState")
	if err != nil || load == "not-found" {
		return Service{ShuttingDown: system == "stopping"}, err
	}
	mainPID, err := property[uint32](ctx, m, path, "Service", "MainPID")
	if err != nil {
		return Service{}, err
	}
	killMode, err := property[string](ctx, m, path, "Service", "KillMode")
	if err != nil {
		return Service{}, err
	}
	job, err := property[struct {
		ID   uint32
		Path dbus.ObjectPath
	}](ctx, m, path, "Unit", "Job")
	state := Service{Loaded: true, MainPID: int(mainPID), KillMode: killMode, ShuttingDown: system == "stopping"}
	if err == nil && job.ID != 0 {
		state.Job, err = property[string](ctx, m, job.Path, "Job", "JobType")
	}
	return state, err
}
