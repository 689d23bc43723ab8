//go:build released

package e2e

import (
	"os"
	"testing"

	"holdfast/e2e/testbed"
)

// TestUpgradeFromRelease is run by `make test-upgrade`, which builds the last release from the git history.
func TestUpgradeFromRelease(t *testing.T) {
	n := newBareNode(t, testbed.Options{})
	must(t, n.CopyIn(t.Context(), os.Getenv("HOLDFAST_RELEASED_DEB"), "/root/released.deb"))
	released, this := n.unpackedBuild("/root/released.deb"), n.unpackedBuild(guestPackage)

	n.installBuild(released)
	n.step("tasks that the release started", func(n *node) { n.checkUpgrades(released, this) })
	n.setKillMode("process")
	n.installBuild(this)
	n.step("tasks that this version started", func(n *node) { n.checkUpgrades(this, released) })
	n.step("a downgrade gives read-only callers nothing more", func(n *node) {
		n.must("useradd", "--create-home", "--groups", "holdfast-read", "reader")
		n.must(as("reader", "holdfast", "job", "status")...)
		n.installBuild(released)
		n.mustFail(1, as("reader", "holdfast", "job", "run", "-detach", n.jobFile(job{ID: "theirs"}.hcl()))...)
		expectEqual(n, "the jobs", n.jobIDs(), []string{})
	})
}

func (n *node) unpackedBuild(file string) build {
	n.t.Helper()
	dir := file + ".files"
	n.must("dpkg", "--extract", file, dir)
	return build{manager: dpkg, file: file, agentSum: n.sum(dir + "/usr/bin/holdfast"), keeperSum: n.sum(dir + keeperProgram)}
}
