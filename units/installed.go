package units

import (
	"cmp"
	"context"
)

// Installation is how a unit is installed, and how it is doing.
type Installation struct {
	// LoadState, ActiveState and UnitFileState are in systemd's words, such as loaded, failed and enabled.
	LoadState, ActiveState, UnitFileState string
	// Files holds the unit file and then its drop-ins, in the order in which they apply.
	Files []string
	// NeedsReload is true if one of the files has changed since systemd read it.
	NeedsReload bool
}

// Installation reads how a unit is installed. One that is not has the LoadState not-found.
func (m *Manager) Installation(ctx context.Context, name string) (Installation, error) {
	path := unitPath(name)
	var failure error
	text := func(name string) string {
		value, err := property[string](ctx, m, path, "Unit", name)
		failure = cmp.Or(failure, err)
		return value
	}
	unit := Installation{LoadState: text("LoadState"), ActiveState: text("ActiveState"), UnitFileState: text("UnitFileState")}
	if file := text("FragmentPath"); file != "" {
		unit.Files = []string{file}
	}
	dropIns, dropInsErr := property[[]string](ctx, m, path, "Unit", "DropInPaths")
	needsReload, err := property[bool](ctx, m, path, "Unit", "NeedDaemonReload")
	unit.Files, unit.NeedsReload = append(unit.Files, dropIns...), needsReload
	return unit, cmp.Or(failure, dropInsErr, err)
}

// Version is systemd's own, such as 252.38-1~deb12u1.
func (m *Manager) Version(ctx context.Context) (string, error) {
	return property[string](ctx, m, managerPath, "Manager", "Version")
}

// Reload has systemd read its unit files again, and waits until it has.
func (m *Manager) Reload(ctx context.Context) error {
	return m.with(ctx, func(c *conn) error { return c.call(ctx, managerPath, managerInterface+".Reload").Err })
}
