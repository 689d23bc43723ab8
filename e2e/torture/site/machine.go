// Package site is what the power, hostile and soak campaigns share: a node with the package installed,
// tasks that are a few lines of shell, and a ledger that tells the checker of promises what happens.
package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"holdfast/e2e/testbed"
)

const (
	// Socket is the agent's.
	Socket = "/run/holdfast/api.sock"
	// Patience only turns a hang into a failure.
	Patience = 10 * time.Minute
)

// Machine is a test node.
type Machine struct{ *testbed.Node }

// Start boots a node, runs the script on it, and installs the package that HOLDFAST_DEB names.
func Start(ctx context.Context, vm bool, script string) (Machine, error) {
	deb := os.Getenv("HOLDFAST_DEB")
	if deb == "" {
		return Machine{}, errors.New("cannot start a node: HOLDFAST_DEB names no package; use make")
	}
	node, err := testbed.Start(ctx, testbed.Options{VM: vm, Suite: os.Getenv("HOLDFAST_SUITE")})
	if err != nil {
		return Machine{}, err
	}
	m := Machine{node}
	if err = m.CopyIn(ctx, deb, "/root/holdfast.deb"); err == nil {
		_, err = m.Sh(ctx, script+"\ndpkg --force-unsafe-io --install /root/holdfast.deb")
	}
	if err != nil {
		return Machine{}, errors.Join(err, m.Close())
	}
	return m, nil
}

// Sh runs a script that must succeed, and returns its trimmed output. It finds args in $1 and on.
func (m Machine) Sh(ctx context.Context, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	result, err := m.Run(ctx, append([]string{"sh", "-ec", script, "sh"}, args...)...)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("%q %q exited %d: %s%s", script, args, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout), err
}

// Journal returns the end of holdfast's journal, to explain a failure.
func (m Machine) Journal() string {
	text, err := m.Sh(context.Background(), "journalctl --no-pager --no-hostname -o short-monotonic -n 120 -u holdfast -u holdfast-keeper; holdfast ps")
	if err != nil {
		return err.Error()
	}
	return text
}

// Await polls until check returns nil, and else returns what it said last.
func Await(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(Patience / 2)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
