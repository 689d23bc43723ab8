package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/google/renameio/v2"

	"holdfast/internal/config"
	"holdfast/internal/why"
	"holdfast/internal/wire"
)

// A reload of systemd reads every unit of the machine.
const daemonReloadPatience = time.Minute

var killModes = map[action]string{keep: "process", drain: "mixed", stop: "control-group"}

// OnStop says what `systemctl stop` on the agent's unit would do now.
func (l Local) OnStop(ctx context.Context) (wire.OnStop, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	systemd, name := systemdOf(l.Instance), l.Instance.AgentUnit()
	defer systemd.Close()
	service, err := systemd.Service(ctx, name)
	if err != nil {
		return wire.OnStop{}, fmt.Errorf("%w; see: holdfast doctor", err)
	}
	installed, err := systemd.Installation(ctx, name)
	if err != nil {
		return wire.OnStop{}, fmt.Errorf("%w; see: holdfast doctor", err)
	} else if installed.LoadState != "loaded" {
		return wire.OnStop{}, fmt.Errorf("%s is %s, so systemctl has nothing to stop; see: holdfast doctor", name, installed.LoadState)
	}
	scopes, err := why.Host{Instance: l.Instance}.Scopes()
	if err != nil {
		return wire.OnStop{}, err
	}
	answer := wire.OnStop{
		Unit: name, Active: installed.ActiveState != "inactive" && installed.ActiveState != "failed", Tasks: len(scopes),
		KillMode: service.KillMode, KillModeFrom: killModeSource(installed.Files), Warnings: []string{},
	}
	if installed.NeedsReload {
		answer.Warnings = append(answer.Warnings, "the unit's files have changed, and this is what systemd read before; run: "+l.Instance.Systemctl()+" daemon-reload")
	}
	settings, err := l.configAtNextStop(answer.Active)
	if err != nil {
		answer.Warnings = append(answer.Warnings, "this leaves out drain_on_shutdown: "+err.Error())
	}
	answer.DrainOnShutdown = settings.DrainOnShutdown != nil
	answer.Action = string(actionFor(unitStop, service.KillMode, answer.DrainOnShutdown))
	answer.AtShutdown = string(actionFor(farewell, service.KillMode, answer.DrainOnShutdown))
	if answer.Action == string(drain) {
		departure := drainTerms(settings.DrainOnShutdown, unitStop)
		answer.BatchGrace, answer.IgnoreSystemJobs = departure.BatchGrace, departure.KeepSystemJobs
	}
	answer.DropIn, err = l.dropIn()
	return answer, err
}

// configAtNextStop is that of the running agent or, if there is none, of the next one.
func (l Local) configAtNextStop(active bool) (config.Config, error) {
	if last, err := lastConfig(l.Instance); err == nil && active {
		return last, nil
	}
	settings, _, err := l.configInFiles()
	return settings, err
}

// killModeSource returns the last of a unit's files that sets KillMode, or "".
func killModeSource(files []string) (source string) {
	for _, path := range files {
		file, err := os.Open(path)
		if err != nil {
			continue // it has gone since, which NeedsReload tells
		}
		options, _ := unit.DeserializeOptions(file) // as far as it can be read
		_ = file.Close()
		for _, option := range options {
			if option.Section == "Service" && option.Name == "KillMode" {
				source = path
			}
		}
	}
	return source
}

func (l Local) dropIn() (string, error) {
	units := "/etc/systemd/system"
	if l.Instance.User {
		home, err := os.UserConfigDir()
		if err != nil {
			return "", err
		}
		units = filepath.Join(home, "systemd", "user")
	}
	return filepath.Join(units, l.Instance.AgentUnit()+".d", "on-stop.conf"), nil
}

// SetOnStop writes the KillMode for keep, drain or stop, and returns what then holds, which something else may decide.
func (l Local) SetOnStop(ctx context.Context, wanted string) (wire.OnStop, error) {
	mode := killModes[action(wanted)]
	if mode == "" {
		return wire.OnStop{}, errors.New("choose keep, drain or stop")
	}
	before, err := l.OnStop(ctx)
	if err != nil {
		return before, err
	}
	content := fmt.Sprintf("# Written by `holdfast on-stop %s`.\n[Service]\nKillMode=%s\n", wanted, mode)
	old, _ := os.ReadFile(before.DropIn) // if it cannot be read, it is written
	changed := string(old) != content
	if !changed && before.KillMode == mode {
		return before, nil
	}
	if changed {
		dir := filepath.Dir(before.DropIn)
		err := cmp.Or(os.MkdirAll(dir, 0o755), renameio.WriteFile(before.DropIn, []byte(content), 0o644, renameio.WithTempDir(dir)))
		if errors.Is(err, fs.ErrPermission) {
			return before, fmt.Errorf("permission denied on %s; use sudo", before.DropIn)
		} else if err != nil {
			return before, err
		}
	}
	patient, cancel := context.WithTimeout(ctx, daemonReloadPatience)
	defer cancel()
	systemd := systemdOf(l.Instance)
	defer systemd.Close()
	if err := systemd.Reload(patient); err != nil {
		return before, fmt.Errorf("%s is written, but %w; run: %s daemon-reload", before.DropIn, err, l.Instance.Systemctl())
	}
	after, err := l.OnStop(ctx)
	after.Changed = changed || after.KillMode != before.KillMode
	return after, err
}
