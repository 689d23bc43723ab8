package why

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"holdfast/cgroup"
	"holdfast/internal/cgroupfs"
	"holdfast/internal/keeper"
	"holdfast/internal/lifecycle"
	"holdfast/internal/paths"
	"holdfast/internal/proc"
)

// Host is the Machine that this program runs on. It needs neither the agent, the keeper nor systemd to answer.
type Host struct{ Instance paths.Instance }

// Processes implements Machine.
func (h Host) Processes(run *lifecycle.Run) ([]int, error) {
	boot, err := proc.BootID()
	if err != nil || boot != run.Boot || run.Cgroup.Path == "" {
		return nil, err
	}
	return run.Cgroup.Processes()
}

// Stop implements Machine.
func (h Host) Stop(run *lifecycle.Run) (*keeper.Stop, time.Time) {
	kept, _ := keeper.ReadRun(keeper.RecordFile(h.Instance.KeeperDir(), run.ID)) // no record, no progress
	return kept.Stop, time.Now().Add(-proc.Uptime()).Round(0)
}

// CgroupOf implements Machine.
func (h Host) CgroupOf(pid int) (string, bool) {
	ref, err := cgroupfs.Of(pid)
	return ref.Path, err == nil
}

// TopCgroup is the path of the cgroup that the instance's systemd manages.
func (h Host) TopCgroup() string {
	if h.Instance.User {
		return fmt.Sprintf("/user.slice/user-%d.slice/user@%[1]d.service", os.Geteuid())
	}
	return ""
}

// Scopes implements Machine.
func (h Host) Scopes() ([]string, error) {
	slice := h.TopCgroup() + "/" + h.Instance.Slice()
	entries, err := os.ReadDir(cgroupfs.Mount + slice)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var scopes []string
	for _, entry := range entries {
		if ours, _ := filepath.Match(h.Instance.ScopePattern(), entry.Name()); !ours { // the pattern is well formed
			continue
		}
		if group, err := cgroup.At(path.Join(slice, entry.Name())); err == nil { // else it has just ended
			if populated, _ := group.Populated(); populated {
				scopes = append(scopes, entry.Name())
			}
		}
	}
	return scopes, err
}
