package e2e

import (
	"strconv"
)

const (
	agentUnit  = "holdfast.service"
	keeperUnit = "holdfast-keeper.service"
)

func (n *node) systemctl(args ...string) string {
	n.t.Helper()
	return n.must(append([]string{"systemctl"}, args...)...)
}

func (n *node) property(unit, name string) string {
	n.t.Helper()
	return n.systemctl("show", "--value", "--property="+name, "--", unit)
}

// mainPID is 0 for a unit that is not running.
func (n *node) mainPID(unit string) int {
	n.t.Helper()
	pid, err := strconv.Atoi(n.property(unit, "MainPID"))
	must(n.t, err)
	return pid
}

// overrideAgentUnit adds a drop-in with one line of the [Service] section.
func (n *node) overrideAgentUnit(key, value string) {
	n.t.Helper()
	n.write("/etc/systemd/system/holdfast.service.d/"+key+".conf", "[Service]\n"+key+"="+value+"\n")
	n.systemctl("daemon-reload")
}

func (n *node) setKillMode(mode string) {
	n.t.Helper()
	n.overrideAgentUnit("KillMode", mode)
}

// configure replaces the agent's config, and restarts the agent.
func (n *node) configure(hcl string) {
	n.t.Helper()
	n.write("/etc/holdfast/test.hcl", hcl)
	n.systemctl("restart", agentUnit)
}

// stopAgent stops the unit, which must count that a success.
func (n *node) stopAgent() {
	n.t.Helper()
	n.systemctl("stop", agentUnit)
	n.expectStoppedCleanly()
}

func (n *node) expectStoppedCleanly() {
	n.t.Helper()
	expectEqual(n, "the unit's state", n.property(agentUnit, "ActiveState"), "inactive")
	expectEqual(n, "the unit's result", n.property(agentUnit, "Result"), "success")
}

func (n *node) startAgent() {
	n.t.Helper()
	n.systemctl("start", agentUnit)
}

// signalAndAwaitSuccessor ends a unit's main process, and waits until systemd has restarted the unit.
func (n *node) signalAndAwaitSuccessor(unit, signal string) {
	n.t.Helper()
	old := n.mainPID(unit)
	n.kill(signal, old)
	n.awaitSuccessor(unit, old)
}

func (n *node) awaitSuccessor(unit string, old int) {
	n.t.Helper()
	n.eventually("a new "+unit, func() bool {
		pid := n.mainPID(unit)
		return pid != 0 && pid != old && n.property(unit, "ActiveState") == "active"
	})
}

// journal returns the messages of the agent's unit in this boot, or those that the arguments select.
func (n *node) journal(selection ...string) string {
	n.t.Helper()
	if len(selection) == 0 {
		selection = []string{"--boot", "--unit=" + agentUnit}
	}
	return n.sh(`journalctl --sync; journalctl --quiet --all --output=cat "$@"`, selection...)
}
