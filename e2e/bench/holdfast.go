package main

import (
	"context"
	"errors"
	"os"

	"holdfast/cgroup"
	"holdfast/internal/paths"
)

var installed = paths.System(paths.DefaultName)

// holdfast is the packaged product. Its config only offers the scheduler enough room.
type holdfast struct{ byAPI }

func newHoldfast() holdfast { return holdfast{newByAPI("unix", installed.Socket())} }

func (holdfast) install(ctx context.Context) error {
	return errors.Join(
		os.MkdirAll(installed.ConfigDir(), 0o755),
		os.WriteFile(installed.ConfigDir()+"/bench.hcl", []byte("client { cpu_total_compute = 100000, memory_total_mb = 100000 }"), 0o644),
		command(ctx, "dpkg", "--install", nodeDeb),
		command(ctx, "holdfast", "node", "status"))
}

func (holdfast) restart(ctx context.Context) error {
	return command(ctx, "systemctl", "restart", installed.AgentUnit())
}

func (holdfast) list(ctx context.Context, _ job) error { return command(ctx, "holdfast", "ps") }

func (holdfast) processes(context.Context) (map[string][]int, error) {
	parts := map[string][]int{}
	for part, unit := range map[string]string{"agent": installed.AgentUnit(), keeperPart: installed.KeeperUnit()} {
		group, err := cgroup.At("/system.slice/" + unit)
		if err != nil {
			return nil, err
		}
		if parts[part], err = group.Processes(); err != nil {
			return nil, err
		}
	}
	return parts, nil
}
