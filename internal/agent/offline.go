package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/internal/config"
	"holdfast/internal/model"
	"holdfast/internal/node"
	"holdfast/internal/paths"
	"holdfast/internal/records"
	"holdfast/internal/why"
	"holdfast/internal/wire"
)

// How long systemd gets to list the scopes. The records answer without it.
const listPatience = time.Second

// Local is an instance on this machine, looked at without its agent's help.
type Local struct{ Instance paths.Instance }

// At returns the instance that has that API socket.
func At(socket string) (Local, error) {
	name := filepath.Base(filepath.Dir(socket))
	if own, err := paths.ForCaller(name); err == nil && own.Socket() == socket {
		return Local{own}, nil
	} else if system := paths.System(name); system.Socket() == socket {
		return Local{system}, nil
	}
	return Local{}, fmt.Errorf("cannot tell which instance has the socket %s", socket)
}

// Dormant returns the calling user's own instance if that is installed or has run, and the machine's is out of reach.
// With its agent down, there may be no socket to find it by.
func Dormant() (Local, bool) {
	own, err := paths.ForCaller(paths.DefaultName)
	if err != nil || !own.User || unix.Access(paths.System(paths.DefaultName).Socket(), unix.W_OK) == nil {
		return Local{}, false
	}
	unit := filepath.Join("systemd", "user", own.AgentUnit())
	traces := []string{own.RuntimeDir(), own.DataDir(), filepath.Join(own.ConfigDir(), "..", unit), filepath.Join(own.DataDir(), "..", "..", "share", unit)}
	return Local{own}, slices.ContainsFunc(traces, func(path string) bool { return unix.Access(path, unix.F_OK) == nil })
}

// config is the one that the tasks were started under or, before any agent has run, the one in the files.
func (l Local) config() (config.Config, error) {
	settings, err := lastConfig(l.Instance)
	if errors.Is(err, fs.ErrNotExist) {
		settings, _, err = loadConfig(l.Instance, Options{})
	}
	return settings, err
}

// configInFiles reads the files that the latest agent was told to read, or else the usual ones.
func (l Local) configInFiles() (config.Config, []string, error) {
	var running runningConfig
	if data, err := os.ReadFile(runningConfigFile(l.Instance)); err == nil {
		_ = json.Unmarshal(data, &running) // if not, the usual ones
	}
	return loadConfig(l.Instance, running.Options)
}

func (l Local) records() (records.Contents, error) {
	settings, err := l.config()
	var contents records.Contents
	if err == nil {
		contents, err = records.In(settings.DataDir).Load()
	}
	if errors.Is(err, fs.ErrPermission) {
		err = errors.New("only root can read the agent's records; use sudo")
	}
	return contents, err
}

// Records is the node's own memory.
type Records struct {
	Allocs []records.Record
	Specs  map[model.SpecID]*model.Spec
}

// RedactedRecords reads the node's records, with the jobs' secrets removed.
func (l Local) RedactedRecords() (Records, error) {
	contents, err := l.records()
	redacted := Records{Allocs: contents.Records, Specs: map[model.SpecID]*model.Spec{}}
	for _, record := range contents.Records {
		if redacted.Specs[record.Spec.ID] == nil {
			redacted.Specs[record.Spec.ID] = record.Spec.Redacted()
		}
	}
	return redacted, err
}

// Explain is `holdfast why` from the records and cgroups alone.
func (l Local) Explain(namespace, target string) (wire.Explanation, error) {
	world := why.World{Instance: l.Instance, Machine: why.Host{Instance: l.Instance}, AgentDown: true}
	contents, err := l.records()
	if err == nil {
		world.Allocs, err = node.RecordedAllocs(l.Instance, contents)
	}
	if err != nil {
		return wire.Explanation{}, err
	}
	for path, damage := range contents.Damaged {
		world.Warnings = append(world.Warnings, fmt.Sprintf("cannot use %s, since %v", path, damage))
	}
	world.Now = time.Now()
	return world.Explain(namespace, target)
}

// Offline lists the tasks of the instance that has that API socket, while its agent is down.
func Offline(ctx context.Context, socket string) (wire.TaskList, error) {
	local, err := At(socket)
	if err != nil {
		return wire.TaskList{}, err
	}
	instance := local.Instance
	settings, err := local.config()
	var list wire.TaskList
	if err == nil {
		list, err = node.Offline(instance, settings.DataDir)
	}
	unreadable := errors.Is(err, fs.ErrPermission)
	if unreadable {
		list.Warnings = []string{"only root can read the agent's records, so only scopes are shown"}
	} else if err != nil {
		return list, err
	}

	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	systemd := systemdOf(instance)
	defer systemd.Close()
	scopes, err := systemd.ListLive(ctx, instance.ScopePattern())
	if err != nil && unreadable {
		return list, err
	}
	known := map[string]bool{}
	for _, task := range list.Tasks {
		known[task.Scope] = true
	}
	for _, scope := range scopes {
		if !known[scope.Name] {
			list.Tasks = append(list.Tasks, wire.Task{Scope: scope.Name, State: "running", Reason: scope.Description})
		}
	}
	return list, nil
}
