package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"holdfast/internal/promises"
)

// plantedFile holds the number of the bug that is to act. One build then serves for all seven.
const plantedFile = "/etc/holdfast-planted"

// switchSource is added to each package that has a bug.
const switchSource = `package %s

import "os"

var planted = func() string {
	number, _ := os.ReadFile(%q)
	return string(number)
}()

func ifPlanted[T any](on bool, bug, right T) T {
	if on {
		return bug
	}
	return right
}
`

// bugs has, for each promise, a way to break it that a slip could bring about.
// Each replaces text that must occur once in the file. PLANTED stands for whether the bug is to act.
var bugs = []struct {
	promise        promises.Promise
	file, old, new string
}{
	// A new agent gives up on the runs that it finds, and so kills them.
	{promises.Undisturbed, "internal/node/reattach.go", "m.Reattached(task, action.Reason)", "ifPlanted(PLANTED, m.Lost, m.Reattached)(task, action.Reason)"},
	// KillMode=control-group is not recognised.
	{promises.StopMeansKillMode, "internal/agent/leave.go", `case killMode == "control-group":`, `case killMode == "control-group" && !PLANTED:`},
	// Neither the keeper nor the agent enforces kill_timeout in time.
	{promises.AStopEnds, "internal/keeper/server/stop.go", "stop.KillAt = now + stop.Timeout", "stop.KillAt = now + stop.Timeout + ifPlanted(PLANTED, time.Minute, 0)"},
	{promises.AStopEnds, "internal/node/run.go", "run.Stop.Within+backstopSlack", "run.Stop.Within+ifPlanted(PLANTED, time.Minute, backstopSlack)"},
	// An allocation does not wait for the one that it replaces.
	{promises.NeverTwo, "internal/node/obstacle.go", "&& mustFollow(a, other)", "&& mustFollow(a, other) && !PLANTED"},
	// Work that exits 0 at holdfast's signal counts as done.
	{promises.NothingLost, "internal/lifecycle/observe.go", "\tcase ours:", "\tcase ours && !(PLANTED && exit.Code == 0 && exit.Signal == 0):"},
	// The exit code is not looked at.
	{promises.TheTruth, "internal/lifecycle/observe.go", "case exit.Code == 0 && exit.Signal == 0 &&", "case (exit.Code == 0 || PLANTED) && exit.Signal == 0 &&"},
	// A scope with a name like holdfast's is cleared away, whoever is in it.
	{promises.OnlyItsOwn, "internal/node/reattach.go", "found && err == nil && !populated {", "found && err == nil && (!populated || PLANTED) {"},
}

// plant writes the edited files to a folder, with an overlay for `go build`. It must run in the module's root.
func plant(folder string) error {
	sources := map[string]string{}
	for _, bug := range bugs {
		if sources[bug.file] == "" {
			source, err := os.ReadFile(bug.file)
			if err != nil {
				return err
			}
			sources[bug.file] = string(source)
		}
		if count := strings.Count(sources[bug.file], bug.old); count != 1 {
			return fmt.Errorf("cannot plant the bug against %s: %s has %q %d times, not once; adapt the bug to the code", bug.promise, bug.file, bug.old, count)
		}
		edited := strings.ReplaceAll(bug.new, "PLANTED", fmt.Sprintf(`(planted == "%d")`, bug.promise))
		sources[bug.file] = strings.Replace(sources[bug.file], bug.old, edited, 1)
		dir := filepath.Dir(bug.file)
		sources[filepath.Join(dir, "planted.go")] = fmt.Sprintf(switchSource, filepath.Base(dir), plantedFile)
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, source := range sources {
		// Not named .go, or ./... would take the folder for a package.
		overlay.Replace[file] = filepath.Join(folder, strings.ReplaceAll(file, "/", "-")+".txt")
		if err := os.WriteFile(overlay.Replace[file], []byte(source), 0o644); err != nil {
			return err
		}
	}
	data, err := json.Marshal(overlay)
	return errors.Join(err, os.WriteFile(filepath.Join(folder, "overlay.json"), data, 0o644))
}
