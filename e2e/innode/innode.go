// Package innode runs the calling program, or its tests, inside a test node,
// where it has a systemd and a cgroup tree to itself.
package innode

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"holdfast/e2e/testbed"
)

// Self is where Start puts the calling program.
const Self = "/usr/local/bin/innode-self"

// Inside reports whether this process is the copy in a node.
// It goes by the path, so that no stray variable can let a test loose on the host.
func Inside() bool {
	path, err := os.Executable()
	return err == nil && path == Self
}

// Suite is the Debian release that HOLDFAST_SUITE asks for.
func Suite() string { return cmp.Or(os.Getenv("HOLDFAST_SUITE"), testbed.Bookworm) }

// Start boots a container node that has a copy of the calling program at Self.
func Start(ctx context.Context) (*testbed.Node, error) {
	program, err := staticSelf(ctx)
	if err != nil {
		return nil, err
	}
	node, err := testbed.Start(ctx, testbed.Options{Suite: Suite()})
	if err != nil {
		return nil, err
	}
	if err := node.WriteFile(ctx, Self, program, 0o755); err != nil {
		_ = node.Close() // the first error says more
		return nil, err
	}
	return node, nil
}

// staticSelf returns this program in a form that does not need the host's C library.
func staticSelf(ctx context.Context) ([]byte, error) {
	const running = "/proc/self/exe"
	file, err := elf.Open(running)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return os.ReadFile(running)
	}
	if !testing.Testing() {
		return nil, fmt.Errorf("cannot run %s in a node: build it with CGO_ENABLED=0", os.Args[0])
	}
	dir, err := os.MkdirTemp("", "innode-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	rebuilt := filepath.Join(dir, "test")
	build := exec.CommandContext(ctx, "go", "test", "-c", "-o", rebuilt, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot build the tests without cgo: %w: %s", err, output)
	}
	return os.ReadFile(rebuilt)
}
