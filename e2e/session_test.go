package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"holdfast/internal/wire"
)

// lastsLong is a command that tests look for among the processes.
const lastsLong = "sleep 98765"

func (n *node) visitors() int {
	n.t.Helper()
	return len(strings.Fields(n.try("pgrep", "-fx", lastsLong).Stdout))
}

// openSession leaves a client in a unit of its own, with more input than its command will ever read.
// The function returned waits for the client's end, and returns all that it said, with its exit code.
func (n *node) openSession(name string, task wire.Task) (ending func() string) {
	n.t.Helper()
	said := notesDir + "/" + name + ".said"
	n.write("/run/session", `yes | holdfast alloc exec "$1" sh -c '`+lastsLong+` & `+lastsLong+`' >"$2" 2>&1; echo "code $?" >>"$2"`)
	n.must("systemd-run", "--collect", "--unit="+name, "sh", "/run/session", task.AllocID, said)
	eventuallyEqual(n, "the session's processes", n.visitors, 2)
	return func() string {
		n.eventually("the client's end", func() bool { return strings.Contains(n.read(said), "code ") })
		return n.read(said)
	}
}

func (n *node) eventsOf(task wire.Task) string {
	n.t.Helper()
	return history(n.alloc(task.AllocID).TaskStates[task.Task])
}

func (n *node) awaitEvent(task wire.Task, text string) {
	n.t.Helper()
	eventuallyEqual(n, "an event of "+task.Job, func() string {
		if events := n.eventsOf(task); !strings.Contains(events, text) {
			return events
		}
		return text
	}, text)
}

func (n *node) pipesAndTerminals(unit string) string {
	n.t.Helper()
	return n.sh(`ls -l "$1" | grep -c -e pipe: -e ptmx -e pidfd || true`, procFile(n.mainPID(unit), "fd"))
}

// useTerminal works a shell through a client, which takes the shell's command line after its own.
func (n *node) useTerminal(client ...string) {
	n.t.Helper()
	n.mustFail(5, slices.Concat([]string{
		"on-terminal", "see=$ ",
		"type=stty size; echo hello >$(tty) && tty\r", "see=30 100", "see=hello", "see=/dev/pts/",
		"size=40x120", "type=until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; echo re''sized\r", "see=resized",
		"type=sh -c 'echo wait''ing; exec " + lastsLong + "'\r", "see=waiting", "type=\x03", "see=$ ", "type=echo code $?\r", "see=code 130",
		"type=nohup " + lastsLong + " >/dev/null &\r", "type=exit 5\r", "--",
	}, client, []string{"env", "PS1=$ ", "sh"})...)
	eventuallyEqual(n, "the shell's background jobs", n.visitors, 0)
}

func TestAllocExec(t *testing.T) {
	n := newNode(t)
	n.submit(job{ID: "boxed", Driver: "exec", Command: []string{"/bin/sleep", "infinity"}, InTask: block("env", `COLOUR = "green"`)})
	web, boxed := n.launch(job{ID: "web"}), n.awaitTask("boxed")
	descriptors := func() []string { return []string{n.pipesAndTerminals(agentUnit), n.pipesAndTerminals(keeperUnit)} }
	n.awaitStoredDescriptors(2)
	idle := descriptors()

	n.step("it runs as the task does", func(n *node) {
		for _, task := range []wire.Task{web, boxed} {
			const kinds = "cd /proc/$0/ns; readlink pid mnt ipc cgroup"
			expectEqual(n, "the namespaces", n.holdfast("alloc", "exec", task.AllocID[:8], "sh", "-c", kinds, "self"), n.must("sh", "-c", kinds, strconv.Itoa(task.PID)))
		}
		n.expectContains("the cgroup", n.holdfast("exec", "-job", "web", "cat", "/proc/self/cgroup"), "/"+web.Scope)
		expectEqual(n, "the user and environment", n.holdfast("exec", "boxed", "sh", "-c", `echo "$(id -un) $COLOUR $PWD [$0] [$1] [$NOMAD_ADDR]" >/dev/stdout`, "", "${COLOUR}"), "nobody green / [] [${COLOUR}] []")
		expectEqual(n, "its rank for the OOM killer", n.holdfast("exec", "boxed", "cat", "/proc/self/oom_score_adj"), "1000")
		expectEqual(n, "a root task's addresses", n.holdfast("exec", "web", "printenv", "NOMAD_ADDR", "HOLDFAST_ADDR"), "unix://"+apiSocket+"\nunix://"+apiSocket)
	})
	n.step("streams and exit codes", func(n *node) {
		result := n.try("holdfast", "exec", "web", "sh", "-c", "echo out; echo err >&2; exit 7")
		expectEqual(n, "the result", []string{result.Stdout, result.Stderr, strconv.Itoa(result.Code)}, []string{"out\n", "err\n", "7"})
		n.sh(`head -c 8M /dev/urandom >/run/noise; holdfast exec boxed cat </run/noise | cmp - /run/noise`)
		expectEqual(n, "input that is not passed", n.sh(`echo hi | holdfast exec -i=false web wc -c`), "0")
		expectEqual(n, "the end of a terminal's output", n.sh(`holdfast exec -t boxed seq 30000 </dev/null | tail -n 1`), "30000")
		expectEqual(n, "the JSON", n.holdfast("exec", "-json", "web", "printf", "hi"), `{"Stream":"stdout","Data":"aGk="}`+"\n"+`{"ExitCode":0}`)
		n.says(143, "exec", "web", "sh", "-c", "kill $$")
		n.expectContains("the error", n.says(127, "exec", "boxed", "nonesuch"), `cannot find "nonesuch"`)
		n.expectContains("the error", n.says(1, "exec", "-task", "other", "web", "true"), `cannot find task "other"`)
	})
	n.step("a terminal", func(n *node) {
		n.useTerminal("holdfast", "alloc", "exec", "boxed")
		n.useTerminal("holdfast", "alloc", "exec", "web")
		said := n.mustFail(1, "on-terminal", "see=ready", "type=~~\r", "see=~", "type=~.", "--", "holdfast", "exec", "web", "sh", "-c", "echo ready; exec "+lastsLong)
		n.expectContains("the last words", said, "closed from the keyboard")
		eventuallyEqual(n, "the session's processes", n.visitors, 0)
	})
	n.step("with Nomad's client", func(n *node) {
		n.installNomad()
		n.useTerminal(nomadCommand("alloc", "exec", boxed.AllocID)...)
		expectEqual(n, "the output", n.nomad(3, "alloc", "exec", "-job", "web", "sh", "-c", "echo $NOMAD_TASK_NAME; exit 3"), mainTask)
		n.sh(`"$@" </run/noise | cmp - /run/noise`, nomadCommand("alloc", "exec", web.AllocID, "cat")...)
	})
	n.step("the event has no arguments", func(n *node) {
		n.holdfast("exec", "web", "/bin/echo", "hunter2")
		n.awaitEvent(web, `Exec: "echo" run inside the task by uid 0`)
		if all := n.eventsOf(web) + n.journal(); strings.Contains(all, "hunter2") {
			n.t.Errorf("an argument was recorded:\n%s", all)
		}
	})
	n.step("a daemon holds up nothing", func(n *node) {
		n.holdfast("exec", "boxed", "sh", "-c", `mkfifo /tmp/up; setsid sh -c 'echo >/tmp/up; exec yes' & read up </tmp/up`)
	})
	n.step("it ends with its client", func(n *node) {
		n.openSession("client", web)
		n.systemctl("kill", "--signal=KILL", "client")
		eventuallyEqual(n, "the session's processes", n.visitors, 0)
		eventuallyEqual(n, "the descriptors of the agent and the keeper", descriptors, idle)
	})
	for name, end := range map[string]func(n *node){
		"restart": (*node).restartAgent, "crash": (*node).crashAgent,
		"keeper": func(n *node) { n.signalAndAwaitSuccessor(keeperUnit, "KILL") },
	} {
		n.step("it ends at a "+name, func(n *node) {
			n.eventually("an agent that has its keeper", func() bool { return n.try("holdfast", "exec", "web", "true").Code == 0 })
			ending := n.openSession(name, web)
			end(n)
			n.expectContains("the client's words", ending(), "kill", "code 1")
			eventuallyEqual(n, "the session's processes", n.visitors, 0)
			n.expectUndisturbed(web)
		})
	}
	n.step("it ends with its task", func(n *node) {
		work := n.launch(onceOnly("work"))
		ending := n.openSession("task", work)
		n.finish("work", 0)
		n.expectContains("the client's words", ending(), "the task has ended", "code 137")
		got, _ := n.awaitResult(work)
		expectEqual(n, "the task's result", got, result{Outcome: "succeeded"})
		n.expectContains("the refusal", n.says(1, "exec", work.AllocID, "true"), "is not running")

		ending = n.openSession("stop", boxed)
		n.holdfast("job", "stop", "boxed")
		n.expectContains("the client's words", ending(), "code 137")
		n.holdfast("job", "stop", "web")
		n.expectNothingLeft()
	})
}
