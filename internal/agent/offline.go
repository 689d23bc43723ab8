package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"holdfast/internal/node"
	"holdfast/internal/paths"
	"holdfast/internal/wire"
)

// How long systemd gets to list the scopes. The records answer without it.
const listPatience = time.Second

// Offline lists the tasks of the instance that has that API socket, while its agent is down.
func Offline(ctx context.Context, socket string) (wire.TaskList, error) {
	name := filepath.Base(filepath.Dir(socket))
	instance := paths.System(name)
	if own, err := paths.ForCaller(name); err == nil && own.Socket() == socket {
		instance = own
	} else if instance.Socket() != socket {
		return wire.TaskList{}, fmt.Errorf("cannot tell which instance has the socket %s", socket)
	}
	settings, err := lastConfig(instance)
	if errors.Is(err, fs.ErrNotExist) {
		settings, _, err = loadConfig(instance, Options{})
	}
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
