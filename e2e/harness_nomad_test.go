package e2e

import (
	"os"
	"strings"
	"testing"
)

// guestNomad is where installNomad puts Nomad's own binary.
const guestNomad = "/usr/local/bin/nomad"

// nomadBinary returns the path of Nomad's own binary, or skips the test.
func nomadBinary(t *testing.T) string {
	t.Helper()
	path := os.Getenv("HOLDFAST_NOMAD")
	if path == "" {
		t.Skip("this test needs Nomad's own binary; set HOLDFAST_NOMAD to its path")
	}
	return path
}

// installNomad puts Nomad's own binary on the node, or skips the test.
func (n *node) installNomad() {
	n.t.Helper()
	must(n.t, n.CopyIn(n.t.Context(), nomadBinary(n.t), guestNomad))
	n.must("chmod", "755", guestNomad)
}

// nomadCommand is the command line that runs Nomad's CLI against holdfast.
func nomadCommand(args ...string) []string {
	return append([]string{"env", "NOMAD_ADDR=unix://" + apiSocket, guestNomad}, args...)
}

// nomad runs Nomad's CLI, which must exit with that code, and returns all that it printed.
func (n *node) nomad(code int, args ...string) string {
	n.t.Helper()
	return strings.TrimSpace(n.mustFail(code, nomadCommand(args...)...))
}
