package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/wire"
)

// Every command is slow in a virtual machine, so these jobs have several groups, and no witnesses.
func TestLimitsAndOOM(t *testing.T) {
	n := newVM(t)
	t.Run("limits", func(t *testing.T) { expectLimitsToHold(&node{Node: n.Node, t: t}) })
	t.Run("cores", func(t *testing.T) { expectCoresToHold(&node{Node: n.Node, t: t}) })
	t.Run("OOM", func(t *testing.T) { expectOnlyRealOOMsToBeFlagged(&node{Node: n.Node, t: t}) })
}

func groupOf(first task) string {
	return block(fmt.Sprintf("group %q", first.Name), noRetry, first.hcl())
}

// launchGroups returns the running tasks by name.
func (n *node) launchGroups(name string, groups ...string) map[string]wire.Task {
	n.t.Helper()
	file := n.jobFile(block(fmt.Sprintf("job %q", name), append(groups, `type = "batch"`)...))
	if said := n.says(0, "job", "run", file); strings.Contains(said, "not enforced") {
		n.t.Errorf("the node has every controller, and says:\n%s", said)
	}
	tasks := map[string]wire.Task{}
	for _, task := range n.awaitRunning(name, len(groups)) {
		tasks[task.Task] = task
	}
	return tasks
}

// kernelLimits reads files of the cgroup that a process is in.
func (n *node) kernelLimits(pid int, files ...string) string {
	n.t.Helper()
	return n.sh(`cd "/sys/fs/cgroup$(sed -n 's/^0:://p' "$1")"; shift; echo $(cat "$@")`, append([]string{procFile(pid, "cgroup")}, files...)...)
}

func expectLimitsToHold(n *node) {
	tasks := n.launchGroups("limited",
		groupOf(task{Name: "plain", InTask: block("resources", "cpu = 200", "memory = 64"), Command: shell(
			`head -c 8M /dev/zero >/dev/shm/held; dd if=/dev/zero of=local/file bs=1M count=2 conv=fsync; exec sleep infinity`)}),
		groupOf(task{Name: "bursting", Driver: "exec", InTask: block("resources", "cpu = 50", "memory = 32", "memory_max = 128"), Command: []string{"/bin/sleep", "infinity"}}))
	defer n.holdfast("job", "stop", "limited")
	expectLimits := func(when string) {
		for name, want := range map[string]string{
			"plain":    fmt.Sprint(64<<20, 0, 0, 20, 8192),
			"bursting": fmt.Sprint(128<<20, 32<<20, 0, 5, 8192),
		} {
			expectEqual(n, "the limits of "+name+" "+when, n.kernelLimits(tasks[name].PID, "memory.max", "memory.low", "memory.swap.max", "cpu.weight", "pids.max"), want)
		}
	}
	expectLimits("at first")
	n.sh("systemctl daemon-reload; systemctl daemon-reexec")
	n.restartAgent()
	expectLimits("after a reload and a reexec")
	n.expectContains("the scope's properties", n.systemctl("show", tasks["bursting"].Scope),
		fmt.Sprintf("MemoryMax=%d\n", 128<<20), fmt.Sprintf("MemoryLow=%d\n", 32<<20), "CPUWeight=5\n", "TasksMax=8192\n")

	n.eventually("the task to settle", func() bool { return n.read(procFile(tasks["plain"].PID, "comm")) == "sleep" })
	usage := decode[struct{ Usage wire.AllocUsage }](n, n.holdfast("alloc", "status", "-json", tasks["plain"].AllocID)).Usage
	if memory := usage.Tasks["plain"].ResourceUsage.MemoryStats.Usage; memory < 8<<20 || memory > 64<<20 {
		n.t.Errorf("the task holds 8 MiB, and is shown to use %d bytes", memory)
	}
	own := usage.Holdfast["plain"]
	expectEqual(n, "the processes", own.Processes, 1)
	if own.WrittenBytes == nil || *own.WrittenBytes < 2<<20 {
		n.t.Errorf("the task wrote 2 MiB, and its usage is %+v", own)
	}
	status := n.holdfast("alloc", "status", "-stats", tasks["plain"].AllocID)
	for name, part := range map[string]string{"Memory": "of 64 MiB", "CPU": "% of a core", "IO": "written", "Pressure": "% memory"} {
		n.expectContains(name, shown(status, name), part)
	}
}

func expectCoresToHold(n *node) {
	pinned := n.launchGroups("pinned", groupOf(task{Name: "pinned", InTask: block("resources", "cores = 1", "memory = 32"), Command: []string{"/bin/sleep", "infinity"}}))["pinned"]
	n.systemctl("daemon-reload")
	core := n.environment(pinned.PID)["NOMAD_CPU_CORES"]
	expectEqual(n, "the core, its property and its limit", []string{core, n.property(pinned.Scope, "AllowedCPUs"), n.kernelLimits(pinned.PID, "cpuset.cpus")}, []string{"0", "0", "0"})
	n.holdfast("job", "stop", "pinned")
	n.expectNothingLeft()
}

func expectOnlyRealOOMsToBeFlagged(n *node) {
	ends := []struct {
		name, script string
		code         int
		oom          bool
	}{
		{"main", "exec tail /dev/zero", 137, true},
		{"child", "tail /dev/zero; exit 1", 1, true},
		{"killed", "exec sleep infinity", 137, false},
		{"exit137", "exit 137", 137, false},
	}
	var groups []string
	for _, agent := range []string{"up", "down"} {
		for _, end := range ends {
			name := agent + "-" + end.name
			groups = append(groups, groupOf(task{Name: name, InTask: block("resources", "cpu = 5", "memory = 16"), Command: shell("read go </run/" + name + "; " + end.script)}))
		}
	}
	n.sh("cd /run; for agent in up down; do mkfifo $agent-main $agent-child $agent-killed $agent-exit137; done")
	tasks := n.launchGroups("hungry", groups...)
	endAll := func(agent string) {
		for _, end := range ends {
			n.sh(`echo >"/run/$1"`, agent+"-"+end.name)
		}
		n.kill("KILL", tasks[agent+"-killed"].PID)
		for _, end := range ends {
			n.awaitDeath(tasks[agent+"-"+end.name].PID)
		}
	}
	endAll("up")
	n.awaitRunning("hungry", len(ends))
	n.stopAgent()
	endAll("down")
	n.startAgent()
	n.awaitOutcome("hungry", "failed")

	states := map[string]*api.TaskState{}
	for _, alloc := range n.allocs("hungry") {
		states[alloc.TaskGroup] = alloc.TaskStates[alloc.TaskGroup]
	}
	for _, agent := range []string{"up", "down"} {
		for _, end := range ends {
			name := agent + "-" + end.name
			events := states[name].Events
			i := slices.IndexFunc(events, func(event *api.TaskEvent) bool { return event.Type == api.TaskTerminated })
			if i < 0 {
				n.t.Fatalf("%s has no exit:\n%s", name, history(states[name]))
			}
			exit := events[i]
			expectEqual(n, "the exit code of "+name, exit.ExitCode, end.code)
			expectEqual(n, fmt.Sprintf("the OOM flag, word and limit of %s (%s)", name, exit.DisplayMessage),
				[]bool{exit.Details["oom_killed"] == "true", strings.Contains(exit.DisplayMessage, "OOM"), strings.Contains(exit.DisplayMessage, "limit 16 MiB")},
				[]bool{end.oom, end.oom, end.oom})
		}
	}
	n.expectContains("the status", n.holdfast("alloc", "status", tasks["down-main"].AllocID), "OOM killed", "limit 16 MiB")
	n.expectNothingLeft()
}
