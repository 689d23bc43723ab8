package e2e

import (
	"fmt"
	"strconv"
	"strings"

	"holdfast/internal/wire"
)

// chatter counts without forking. At SIGUSR1 it says how far it got, and exits with its allocation's index.
// Any signal that a stop would send ends it with no last line.
const chatter = `trap 'enough=1' USR1
exec 3<> <(:)
until [ "$enough" ]; do echo $((++i)); read -t 0.1 -u 3; done
echo "last $i"
exit $NOMAD_ALLOC_INDEX`

// launchChatters starts 50 tasks, of both drivers, and waits until each is counting.
func (n *node) launchChatters() []wire.Task {
	n.t.Helper()
	var tasks []wire.Task
	for driver, count := range map[string]int{"raw_exec": 45, "exec": 5} {
		n.submit(job{ID: driver, Type: "batch", Driver: driver, Count: count, InGroup: noRetry, Command: []string{"/bin/bash", "-c", chatter}})
		tasks = append(tasks, n.awaitRunning(driver, count)...)
	}
	n.awaitMoreOutput(tasks)
	return tasks
}

// awaitMoreOutput waits until every task's log has grown.
func (n *node) awaitMoreOutput(tasks []wire.Task) {
	n.t.Helper()
	argv := []string{"stat", "--format=%s"}
	for _, task := range tasks {
		argv = append(argv, stdoutFile(task.AllocID))
	}
	before := strings.Fields(n.must(argv...))
	n.eventually("output from every task", func() bool {
		for i, size := range strings.Fields(n.must(argv...)) {
			if size == before[i] {
				return false
			}
		}
		return true
	})
}

func (n *node) awaitRunningBuild(b build) {
	n.t.Helper()
	expectEqual(n, "the agent's program", n.sum(procFile(n.mainPID(agentUnit), "exe")), b.agentSum)
	eventuallyEqual(n, "the keeper's program", func() string { return n.sum(procFile(n.mainPID(keeperUnit), "exe")) }, b.keeperSum)
}

// runningTasks describes each run by what a restart would change.
func (n *node) runningTasks() map[string]string {
	n.t.Helper()
	runs := map[string]string{}
	for _, task := range n.ps().Tasks {
		runs[task.AllocID] = fmt.Sprint(task.State, task.PID, task.Scope, task.Restarts, task.Interruptions)
	}
	return runs
}

// checkUpgrades goes from the installed build to the other and back under each KillMode.
func (n *node) checkUpgrades(installed, other build) {
	if installed.agentSum == other.agentSum || installed.keeperSum == other.keeperSum {
		n.t.Fatal("the two builds have a program in common")
	}
	tasks := n.launchChatters()
	runs, keeper := n.runningTasks(), n.mainPID(keeperUnit)
	for _, mode := range []string{"process", "none", "mixed", "control-group"} {
		n.step(mode, func(n *node) {
			n.setKillMode(mode)
			for _, b := range []build{other, installed} {
				n.installBuild(b)
				n.awaitRunningBuild(b)
				expectEqual(n, "the keeper's PID after installing "+b.file, n.mainPID(keeperUnit), keeper)
				eventuallyEqual(n, "the tasks after installing "+b.file, n.runningTasks, runs)
				n.awaitMoreOutput(tasks)
			}
		})
	}
	n.finishChatters(tasks)
}

// finishChatters checks that each task's exit code is known exactly, and that its log has every line once.
func (n *node) finishChatters(tasks []wire.Task) {
	n.t.Helper()
	kill := []string{"kill", "-USR1"}
	for _, task := range tasks {
		kill = append(kill, strconv.Itoa(task.PID))
	}
	n.must(kill...)
	for _, task := range tasks {
		_, index, _ := strings.Cut(strings.TrimSuffix(task.AllocName, "]"), "[")
		got, _ := n.awaitResult(task)
		expectEqual(n, "the exit of "+task.AllocName, fmt.Sprint(got.Code, got.Signal), index+" 0")

		lines := strings.Split(n.read(stdoutFile(task.AllocID)), "\n")
		count := len(lines) - 1
		expectEqual(n, "the last line of "+task.AllocName, lines[count], "last "+strconv.Itoa(count))
		for i, line := range lines[:count] {
			if line != strconv.Itoa(i+1) {
				n.t.Fatalf("line %d of %s is %q", i+1, task.AllocName, line)
			}
		}
	}
	n.holdfast("job", "stop", "-purge", "raw_exec", "exec")
	n.expectNothingLeft()
}
