package simulation

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"holdfast/cgroup"
	"holdfast/internal/pace"
	"holdfast/internal/promises"
	"holdfast/units"
)

var errSilent = errors.New("systemd is not answering")

// systemd takes calls in order, also those whose caller has given up or died.
type systemd struct {
	w     *world
	calls pipe
	// named counts, by PID, the calls under way that name it. Such a PID is not given out again.
	named map[int]int
	// flaky makes calls fail, before or after they have had their effect.
	flaky bool
}

func (d *systemd) call(ctx context.Context, name string, do func() error) error {
	w := d.w
	var err error
	answered := make(chan struct{})
	w.at("systemd asked to " + name)
	w.send(&d.calls, ofSystemd, func() {
		if ctx.Err() != nil {
			w.reach("systemd acts on a call that was given up")
		}
		if err = do(); d.flaky && w.chance(50) {
			err = errSilent
		}
		w.at("systemd has done: " + name)
		close(answered)
	})
	if !pace.Await(ctx, answered) {
		return fmt.Errorf("%w: %w", errSilent, ctx.Err())
	}
	return err
}

func (d *systemd) Start(ctx context.Context, name string) error {
	return d.call(ctx, "start a unit", func() error {
		if name == instance.KeeperUnit() {
			d.w.startKeeper()
		}
		return nil
	})
}

func (d *systemd) StartDaemon(context.Context, units.Daemon) error { return units.ErrExists }

func (d *systemd) StartScope(ctx context.Context, wanted units.Scope) error {
	w, pid := d.w, wanted.PIDs[0]
	gate := w.processes[pid]
	if gate != nil && gate.Identity != w.keeper.gates[wanted.Name] {
		gate = nil // it died in the moment before the call, in which no real machine goes through its PIDs
	}
	d.named[pid]++
	return d.call(ctx, "make a scope", func() error {
		d.named[pid]--
		alive := gate != nil && gate.exit == nil
		switch {
		case w.scopeNamed(wanted.Name) != nil:
			return units.ErrExists
		case d.flaky && w.chance(30):
			return errSilent
		case d.flaky && w.chance(30) || !alive && w.chance(50):
			return units.ErrRefused
		}
		w.inodes++
		s := &scope{name: wanted.Name, group: cgroup.Group{Path: "/" + wanted.Name, ID: w.inodes}}
		if w.scopes = append(w.scopes, s); alive {
			s.main, gate.scope = gate, s
		} else {
			w.reach("a scope is made for a gate that has died") // and systemd never sees it become empty
		}
		return nil
	})
}

func (d *systemd) Stop(ctx context.Context, name string) error {
	return d.call(ctx, "stop a scope", func() error {
		if s := d.w.scopeNamed(name); s != nil {
			if s.populated() && s.main.stranger {
				d.w.observe(promises.Touched{Run: name, How: "was stopped"})
			}
			d.stop(s)
		}
		return nil
	})
}

func (d *systemd) stop(s *scope) {
	if !s.populated() {
		d.w.removeScope(s)
		return
	}
	if s.listed = true; s.main.exit == nil && !s.main.stranger {
		d.w.signal(s.main, syscall.SIGINT, "systemd")
	}
	d.w.after(killTimeout, ofSystemd, func() { d.w.killCgroup(s) })
}

func (d *systemd) ListLive(ctx context.Context, _ string) (live []units.Unit, err error) {
	err = d.call(ctx, "list the scopes", func() error {
		for _, s := range d.w.scopes {
			live = append(live, units.Unit{Name: s.name})
		}
		return nil
	})
	return live, err
}

func (d *systemd) ScopeCgroup(ctx context.Context, name string) (path string, err error) {
	err = d.call(ctx, "find a scope", func() error {
		s := d.w.scopeNamed(name)
		if s == nil {
			return units.ErrNotFound
		}
		path = s.group.Path
		return nil
	})
	return path, err
}

func (d *systemd) SliceCgroup(ctx context.Context, _ string) (string, error) {
	return "/", d.call(ctx, "find the slice", func() error { return nil })
}
