package main

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"holdfast/e2e/innode"
	"holdfast/e2e/testbed"
)

// In a node, the test binary is the demo.
func TestMain(m *testing.M) {
	if innode.Inside() {
		main()
		return
	}
	m.Run()
}

const asUser = "setpriv --reuid=ada --regid=ada --init-groups env HOME=/home/ada XDG_RUNTIME_DIR=/run/user/1500 "

// Everything that the demo makes has its instance's name, or is a holdfast process, or a task.
const listLeftovers = `
	systemctl list-units --all --plain --no-legend '*demo_*'
	` + asUser + `systemctl --user list-units --all --plain --no-legend '*demo_*'
	grep demo_ /proc/1/mountinfo
	find /run /tmp /etc /home /root /var/lib /sys/fs/cgroup -name '*demo_*'
	pgrep --list-full holdfast
	pgrep --list-full --full 'hello[ ]from'
	true`

// Stand-ins for the holdfast program, which bring about a mishap at a known point.
const (
	undisturbed    = ``
	ctrlCAtPs      = `[ "$1" != ps ] || { kill -INT $PPID; exec sleep infinity; }`
	ctrlCWhileDown = `[ "$1" != agent ] || [ ! -d "$5" ] || { kill -INT $PPID; exec sleep infinity; }`
	agentFails     = `[ "$1" != agent ] || { echo no luck; exit 1; }`
	taskIsKilled   = `[ "$1" != agent ] || [ ! -d "$5" ] || {
		pid=$(` + nodePrograms + `/holdfast ps -json | jq '.Tasks[0].PID')
		kill -KILL "$pid"
		while [ -d "/proc/$pid" ]; do sleep 0.01; done
	}`
)

func TestDemoLeavesNothingBehind(t *testing.T) {
	programs := builtPrograms(t)
	for who, prefix := range map[string]string{"root": "", "user": asUser} {
		t.Run(who, func(t *testing.T) {
			t.Parallel()
			node := nodeWithLingeringUser(t, programs)
			for _, c := range []struct {
				name, mishap, want string
				code               int
			}{
				{"to the end", undisturbed, "Same process", 0},
				{"Ctrl-C", ctrlCAtPs, "demo: interrupt", 1},
				{"Ctrl-C with the agent down", ctrlCWhileDown, "demo: interrupt", 1},
				{"agent fails", agentFails, "no luck", 1},
				{"PID differs", taskIsKilled, "the task did not survive", 1},
			} {
				t.Run(c.name, func(t *testing.T) {
					standIn := "#!/bin/sh\n" + c.mishap + "\nexec " + nodePrograms + "/holdfast \"$@\"\n"
					if err := node.WriteFile(t.Context(), "/opt/stand-in/holdfast", []byte(standIn), 0o755); err != nil {
						t.Fatal(err)
					}
					result := sh(t, node, prefix+innode.Self+" -programs /opt/stand-in -examples "+nodeExamples+" 2>&1")
					if result.Code != c.code || !strings.Contains(result.Stdout, c.want) {
						t.Errorf("want exit %d and %q, got exit %d:\n%s", c.code, c.want, result.Code, result.Stdout)
					}
					if c.code == 0 {
						checkSamePID(t, result.Stdout)
					}
					if left := sh(t, node, listLeftovers); left.Stdout != "" {
						t.Errorf("left behind:\n%s%s\nafter:\n%s", left.Stdout, left.Stderr, result.Stdout)
					}
				})
			}
		})
	}
}

// checkSamePID goes by what ps printed, not by the demo's own verdict.
func checkSamePID(t *testing.T, output string) {
	t.Helper()
	rows := regexp.MustCompile(`\.scope +(\d+) +running`).FindAllStringSubmatch(output, -1)
	if len(rows) != 2 || rows[0][1] != rows[1][1] {
		t.Errorf("want two listings with one PID, got %q in:\n%s", rows, output)
	}
}

func builtPrograms(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv("HOLDFAST_PROGRAMS"); dir != "" {
		return dir
	}
	if output, err := exec.Command("make", "-C", "../..", "build").CombinedOutput(); err != nil {
		t.Fatalf("make build: %v\n%s", err, output)
	}
	return "../../build/" + runtime.GOARCH
}

func nodeWithLingeringUser(t *testing.T, programs string) *testbed.Node {
	t.Helper()
	node, err := startNode(t.Context(), programs, "../../examples")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	const setUp = "useradd --create-home --uid 1500 ada && loginctl enable-linger ada && systemctl start user@1500.service && " +
		asUser + "systemctl --user list-units"
	if result := sh(t, node, setUp); result.Code != 0 {
		t.Fatalf("cannot start the user's systemd: %s", result.Stderr)
	}
	return node
}

func sh(t *testing.T, node *testbed.Node, script string) testbed.Result {
	t.Helper()
	result, err := node.Run(t.Context(), "sh", "-c", script)
	if err != nil {
		t.Fatal(err)
	}
	return result
}
