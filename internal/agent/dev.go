package agent

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"holdfast/internal/paths"
)

// DevInstance is the instance that dev mode uses unless told another, so that it never meets real tasks.
const DevInstance = "holdfast_dev"

// RunDev is Run with a throw-away data folder, unless one is given. It leaves no task or unit behind.
func RunDev(options Options) error {
	instance, err := paths.ForCaller(options.Instance)
	if err != nil {
		return Refusal{err}
	}
	temporary := options.DataDir == ""
	if temporary {
		if options.DataDir, err = os.MkdirTemp("", "holdfast-dev-"); err != nil {
			return err
		}
		if err := os.Chmod(options.DataDir, 0o711); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "Dev mode: Ctrl-C stops every task. To use this agent:\n  export HOLDFAST_ADDR=unix://%s\n", instance.Socket())
	options.Dev = true
	if err := Run(options); err != nil {
		if temporary {
			_ = os.Remove(options.DataDir) // only if nothing was ever put there
		}
		return err
	}
	if temporary {
		err = os.RemoveAll(options.DataDir)
	}
	return errors.Join(err, dismantle(instance))
}

// dismantle removes the units and runtime folders of an instance that has no tasks.
func dismantle(instance paths.Instance) error {
	ctx, cancel := context.WithTimeout(context.Background(), askPatience)
	defer cancel()
	systemd := systemdOf(instance)
	defer systemd.Close()
	if err := errors.Join(systemd.Stop(ctx, instance.KeeperUnit()), systemd.Stop(ctx, instance.Slice())); err != nil {
		return err
	}
	_ = unix.Unmount(instance.SecretsDir(), unix.MNT_DETACH) // a user's instance has no mount
	return errors.Join(os.RemoveAll(instance.RuntimeDir()), os.RemoveAll(instance.KeeperDir()))
}
