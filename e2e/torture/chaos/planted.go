package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"holdfast/internal/promises"
)

// edit replaces text that must occur once in a file of the product.
type edit struct{ file, old, new string }

// bugs has, for each promise, a way to break it that a slip could bring about.
var bugs = map[promises.Promise][]edit{
	// A new agent gives up on the runs that it finds, and so kills them.
	promises.Undisturbed: {{"internal/node/reattach.go", "m.Reattached(task, action.Reason)", "m.Lost(task, action.Reason)"}},
	// KillMode=control-group is not recognised.
	promises.StopMeansKillMode: {{"internal/agent/leave.go", `case killMode == "control-group":`, `case killMode == "control_group":`}},
	// Neither the keeper nor the agent enforces kill_timeout in time.
	promises.AStopEnds: {
		{"internal/keeper/server/stop.go", "stop.KillAt = now + stop.Timeout", "stop.KillAt = now + 60*stop.Timeout"},
		{"internal/node/run.go", "run.Stop.Within + backstopSlack", "60*run.Stop.Within + backstopSlack"},
	},
	// An allocation does not wait for the one that it replaces.
	promises.NeverTwo: {{"internal/node/obstacle.go", "&& mustFollow(a, other)", "&& false && mustFollow(a, other)"}},
	// Work that exits 0 at holdfast's signal counts as done.
	promises.NothingLost: {{"internal/lifecycle/observe.go", "\tcase ours:", "\tcase ours && (exit.Code != 0 || exit.Signal != 0):"}},
	// The exit code is not looked at.
	promises.TheTruth: {{"internal/lifecycle/observe.go", "case exit.Code == 0 && exit.Signal == 0 &&", "case exit.Signal == 0 &&"}},
	// A scope with a name like holdfast's is cleared away, whoever is in it.
	promises.OnlyItsOwn: {{"internal/node/reattach.go", "found && err == nil && !populated {", "found && err == nil && (populated || !populated) {"}},
}

// plant writes, for each promise, a folder with the edited files and an overlay for `go build`. It must run in the module's root.
func plant(folder string) error {
	for promise, edits := range bugs {
		dir, err := filepath.Abs(filepath.Join(folder, strconv.Itoa(int(promise))))
		if err != nil {
			return err
		} else if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		overlay := struct{ Replace map[string]string }{map[string]string{}}
		for i, e := range edits {
			source, err := os.ReadFile(e.file)
			if err != nil {
				return err
			} else if count := strings.Count(string(source), e.old); count != 1 {
				return fmt.Errorf("cannot plant the bug against %s: %s has %q %d times, not once; adapt the bug to the code", promise, e.file, e.old, count)
			}
			// Not named .go, or ./... would take the folder for a package.
			overlay.Replace[e.file] = filepath.Join(dir, strconv.Itoa(i)+".planted")
			if err := os.WriteFile(overlay.Replace[e.file], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o644); err != nil {
				return err
			}
		}
		data, err := json.Marshal(overlay)
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "overlay.json"), data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
