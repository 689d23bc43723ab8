package e2e

import (
	"net/http"
	"strings"
	"testing"

	"holdfast/internal/wire"
)

func TestReloadAppliesAGoodConfigAndKeepsTheOldForABadOne(t *testing.T) {
	n := newNode(t)
	web, agent := n.launch(job{ID: "web"}), n.mainPID("holdfast")
	onStop := func() string { return get[wire.NodeDetail](n, wire.NodePath).OnStop }
	const good = "client {\nmeta { rack = \"r1\" }\ndrain_on_shutdown {}\n}\ntelemetry { address = \"127.0.0.1:9646\" }\n"

	n.step("a good one", func(n *node) {
		n.submit(job{ID: "racked", InJob: "constraint {\nattribute = \"${meta.rack}\"\nvalue = \"r1\"\n}", Command: witness("${meta.rack}")})
		n.eventually("the job to wait", func() bool { return len(n.jobDetail("racked").Pending) > 0 })
		n.reloadWith(good)
		n.awaitStory("r1", "start")
		expectEqual(n, "what a stop would do", onStop(), "drain")
	})
	n.step("a bad one", func(n *node) {
		n.write("/etc/holdfast/test.hcl", "\nclient { servers = [\"nomad.example:4647\"] }")
		n.expectContains("config validate", n.mustFail(1, "holdfast", "config", "validate"), "test.hcl:2", "cannot join Nomad servers")
		n.mustFail(1, "systemctl", "reload", "holdfast")
		n.expectContains("the journal", n.journal("--unit=holdfast"), "the old config stays", "test.hcl:2")
		n.expectContains("the warnings", strings.Join(n.ps().Warnings, "\n"), "the last reload failed")
		expectEqual(n, "what a stop would do", onStop(), "drain")
	})
	n.step("one whose port is taken", func(n *node) {
		n.must("systemd-run", "python3", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "/srv", "9647")
		n.eventually("the other server", func() bool { return strings.Contains(n.must("ss", "-Hltn"), ":9647") })
		n.write("/etc/holdfast/test.hcl", `telemetry { address = "127.0.0.1:9647" }`)
		n.mustFail(1, "systemctl", "reload", "holdfast")
		n.expectStatus(http.StatusOK, "http://127.0.0.1:9646/metrics")
		expectEqual(n, "what a stop would do", onStop(), "drain")
	})
	n.step("by signal, and without data_dir", func(n *node) {
		n.write("/etc/holdfast/test.hcl", `data_dir = "/srv/elsewhere"`)
		n.kill("HUP", agent)
		eventuallyEqual(n, "what a stop would do", onStop, "keep")
		n.expectContains("the warnings", strings.Join(n.ps().Warnings, "\n"), "data_dir stays "+dataDir)
		n.expectStatus(0, "http://127.0.0.1:9646/metrics")
	})
	expectEqual(n, "the agent", n.mainPID("holdfast"), agent)
	n.expectUndisturbed(web)
}
