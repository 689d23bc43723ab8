package server

import (
	"path"

	"holdfast/internal/cgroupfs"
	"holdfast/internal/keeper"
)

// oomLedger tells whether the kernel OOM-killed anything in a run. systemd removes an empty cgroup
// at once, counters and all, but the slice above still counts the kill: what the slice has counted
// and no other run explains belongs to the run whose cgroup has gone.
type oomLedger struct {
	slice cgroupfs.Ref
	// settled is the number of the slice's kills that belong to runs that have ended.
	settled uint64
}

func oomKills(group cgroupfs.Ref) (uint64, error) { return group.Counter("memory.events", "oom_kill") }

// track starts the count for the slice that holds the run, if it is a new one.
func (l *oomLedger) track(runs map[string]*run, r *run) {
	if slice, err := cgroupfs.At(path.Dir(r.Cgroup.Path)); err == nil && slice != l.slice {
		*l = oomLedger{slice: slice}
		l.settled = l.unexplained(runs)
	}
}

// settle is called once, as the run's main process ends.
func (l *oomLedger) settle(runs map[string]*run, r *run, exit keeper.Exit) bool {
	if !r.Released {
		return false
	}
	kills, err := oomKills(r.Cgroup)
	if err != nil {
		kills = l.unexplained(runs)
		// Several cgroups may have gone at once. The kill is then for one that SIGKILL ended.
		if kills > 0 && exit.Signal != sigkill && anotherWasKilled(runs, r) {
			return false
		}
	}
	l.settled += kills
	return kills > 0
}

func (l *oomLedger) unexplained(runs map[string]*run) uint64 {
	total, err := oomKills(l.slice)
	if l.slice.Path == "" || err != nil || total <= l.settled {
		return 0
	}
	explained := l.settled
	for _, r := range runs {
		if r.Released && r.Exit == nil {
			kills, _ := oomKills(r.Cgroup) // a removed cgroup explains nothing
			explained += kills
		}
	}
	return total - min(total, explained)
}

func anotherWasKilled(runs map[string]*run, except *run) bool {
	for _, r := range runs {
		if r != except && r.Released && r.Exit == nil {
			if status, ended := r.Main.ZombieStatus(); ended && status.Signal() == sigkill {
				return true
			}
		}
	}
	return false
}
