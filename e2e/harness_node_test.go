package e2e

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"holdfast/e2e/testbed"
)

const (
	guestPackage = "/root/holdfast.deb"
	dataDir      = "/var/lib/holdfast"
	apiSocket    = "/run/holdfast/api.sock"

	// commandPatience turns a hang into a failure with a journal.
	commandPatience = 3 * time.Minute
)

// node is a machine for one test. Its methods fail that test, unless they return a Result.
type node struct {
	*testbed.Node
	t *testing.T
}

// newNode makes the test parallel, and gives it a container with the package installed and the agent ready.
func newNode(t *testing.T) *node {
	t.Helper()
	n := newBareNode(t, testbed.Options{})
	n.install()
	return n
}

// newVM is newNode for what a container lacks: limits, the OOM killer and real power cuts.
// It is slow, and so starts out of turn.
func newVM(t *testing.T) *node {
	t.Helper()
	t.Parallel()
	n := startNode(t, testbed.Options{VM: true})
	n.install()
	return n
}

// newBareNode is newNode with the package copied in, and not yet installed.
func newBareNode(t *testing.T, options testbed.Options) *node {
	t.Helper()
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
	return startNode(t, options)
}

// newNodeOutOfTurn is newNode for a test that mostly waits for a long timeout, and so should start first.
func newNodeOutOfTurn(t *testing.T) *node {
	t.Helper()
	t.Parallel()
	n := startNode(t, testbed.Options{})
	n.install()
	return n
}

func startNode(t *testing.T, options testbed.Options) *node {
	t.Helper()
	if options.Suite == "" {
		options.Suite = os.Getenv("HOLDFAST_SUITE")
	}
	machine, err := testbed.Start(t.Context(), options)
	must(t, err)
	n := &node{Node: machine, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			n.logEvidence()
		}
		must(t, machine.Close())
	})
	must(t, n.CopyIn(t.Context(), packageFile, guestPackage))
	must(t, n.CopyIn(t.Context(), "testdata/bin", "/usr/local/bin"))
	n.sh(`chmod 755 /usr/local/bin /usr/local/bin/*; mkdir -m 777 "$1"`, notesDir)
	return n
}

// install installs or reinstalls the package.
func (n *node) install() {
	n.t.Helper()
	n.must("dpkg", "--force-unsafe-io", "--install", guestPackage)
}

// step runs a subtest on the same node. Later steps are not run if it fails.
func (n *node) step(name string, body func(n *node)) {
	n.t.Helper()
	if !n.t.Run(name, func(t *testing.T) { body(&node{Node: n.Node, t: t}) }) {
		n.t.FailNow()
	}
}

// try runs a command that may fail.
func (n *node) try(argv ...string) testbed.Result {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), commandPatience)
	defer cancel()
	result, err := n.Run(ctx, argv...)
	if err != nil {
		n.t.Fatalf("%q: %v", argv, err)
	}
	return result
}

// must runs a command that must succeed, and returns its trimmed stdout.
func (n *node) must(argv ...string) string {
	n.t.Helper()
	result := n.try(argv...)
	if result.Code != 0 {
		n.t.Fatalf("%q exited %d:\n%s%s", argv, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// mustFail runs a command that must exit with that code, and returns all that it printed.
func (n *node) mustFail(code int, argv ...string) string {
	n.t.Helper()
	result := n.try(argv...)
	if result.Code != code {
		n.t.Fatalf("%q exited %d, want %d:\n%s%s", argv, result.Code, code, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

// sh is must for a script, which finds args in $1 and on.
func (n *node) sh(script string, args ...string) string {
	n.t.Helper()
	return n.must(append([]string{"sh", "-ec", script, "sh"}, args...)...)
}

func (n *node) holdfast(args ...string) string {
	n.t.Helper()
	return n.must(append([]string{"holdfast"}, args...)...)
}

func (n *node) write(path, content string) {
	n.t.Helper()
	must(n.t, n.WriteFile(n.t.Context(), path, []byte(content), 0o644))
}

// read returns a file's trimmed content, or "" if there is no such file.
func (n *node) read(path string) string {
	n.t.Helper()
	return strings.TrimSpace(n.try("cat", path).Stdout)
}

func (n *node) exists(path string) bool {
	n.t.Helper()
	return n.try("test", "-e", path).Code == 0
}

func (n *node) kill(signal string, pid int) {
	n.t.Helper()
	if pid <= 1 {
		n.t.Fatalf("cannot send %s to PID %d", signal, pid)
	}
	n.must("kill", "-s", signal, strconv.Itoa(pid))
}

// alive is false for a zombie too.
func (n *node) alive(pid int) bool {
	n.t.Helper()
	status := n.read(procFile(pid, "status"))
	return status != "" && !strings.Contains(status, "State:\tZ")
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// reboot shuts down in good order, and returns once the next boot has finished.
func (n *node) reboot() {
	n.t.Helper()
	n.shutDown()
	n.boot()
}

func (n *node) shutDown() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), commandPatience)
	defer cancel()
	must(n.t, n.Shutdown(ctx))
}

func (n *node) boot() {
	n.t.Helper()
	must(n.t, n.Boot(n.t.Context()))
}

func (n *node) logEvidence() {
	const script = `
journalctl --no-pager --no-hostname --output=short-precise --lines=150 --unit='holdfast*'
ps -e -o pid,ppid,stat,unit:50,args | head -n 60
tail -v -n 20 "$1"/* | head -n 100`
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	_ = n.ThawInit() // most nodes are not frozen, and some are off
	if result, err := n.Run(ctx, "sh", "-c", script, "sh", notesDir); err == nil {
		n.t.Logf("journal, processes and notes:\n%s", result.Stdout)
	} else {
		n.t.Logf("no journal (%v); console:\n%s", err, n.Console())
	}
}
