package e2e

import "testing"

func TestPackageLifeCycle(t *testing.T) {
	n := newNode(t)
	n.step("the units are sound", func(n *node) {
		said := n.try("sh", "-c", "systemd-analyze verify --man=no /usr/lib/systemd/system/holdfast*.service")
		expectEqual(n, "what systemd says of them", said.Stdout+said.Stderr, "")
	})
	n.step("a reinstall leaves a disabled agent disabled", func(n *node) {
		n.systemctl("disable", "--now", agentUnit)
		n.install()
		expectEqual(n, "the enablement", n.mustFail(1, "systemctl", "is-enabled", agentUnit), "disabled\n")
		expectEqual(n, "the agent's PID", n.mainPID(agentUnit), 0)
		n.systemctl("enable", "--now", agentUnit)
	})
	n.step("a broken config cannot keep tasks from being removed", func(n *node) {
		n.launch(job{ID: "web"})
		n.write("/etc/holdfast/broken.hcl", "client {")
		n.must("dpkg", "--remove", "holdfast")
		n.expectStory("web", "start SIGINT exit")
		packageRemoval.inspect(n, stopped)
		expectEqual(n, "the store is kept", n.exists(storeFile), true)
	})
	n.step("a purge takes the data", func(n *node) {
		n.must("rm", "/etc/holdfast/broken.hcl")
		n.must("dpkg", "--purge", "holdfast")
		expectEqual(n, "the files", n.sh("find /etc /usr/bin /usr/lib/systemd /usr/libexec /usr/share/doc /var/lib /run -name '*holdfast*'"), "")
	})
}
