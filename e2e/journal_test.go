package e2e

import (
	"strings"
	"testing"
)

func TestTaskOutputInTheJournal(t *testing.T) {
	n := newNode(t)
	journalMeta := func(value string) string { return block("meta", "holdfast_journal = "+quote(value)) }
	lines := func(jobID string) func() string {
		return func() string { return n.journal("HOLDFAST_JOB="+jobID, "HOLDFAST_STREAM=stdout") }
	}
	say := func(id, inJob, inTask string) {
		n.submit(job{ID: id, Type: "batch", Command: shell(`echo one; echo oops >&2; printf two`), InJob: inJob, InTask: inTask})
		n.awaitOutcome(id, "succeeded")
	}
	n.step("the nearest setting counts", func(n *node) {
		say("unasked", "", "")
		say("asked", journalMeta("true"), "")
		n.configure(block("client", "journal_task_output = true"))
		say("declined", journalMeta("true"), journalMeta("false"))
		say("default", "", "")
		eventuallyEqual(n, "the lines by the node's setting", lines("default"), "one\ntwo")
		expectEqual(n, "the others' lines", []string{lines("asked")(), lines("unasked")(), lines("declined")()}, []string{"one\ntwo", "", ""})
		alloc := n.allocs("asked")[0].ID
		expectEqual(n, "the errors", n.journal("--priority=err", "--identifier=asked.main", "HOLDFAST_NAMESPACE=default", "HOLDFAST_ALLOC="+alloc, "HOLDFAST_TASK=main"), "oops")
		n.expectContains("the ended scope's journal", n.journal("--unit=holdfast-asked-"+alloc[:8]+"-main-1.scope"), "one", "oops", "two")
	})
	n.step("every line arrives once", func(n *node) {
		n.must("mkfifo", "/run/ranges")
		n.submit(job{ID: "counter", Command: shell(`while read range; do seq $range; done <>/run/ranges`)})
		counter := n.awaitTask("counter")
		count := func(from, to string) {
			n.sh(`echo "$1 $2" >/run/ranges`, from, to)
			eventuallyEqual(n, "the log file's end", func() string { return n.must("tail", "-n", "1", stdoutFile(counter.AllocID)) }, to)
		}
		n.stopAgent()
		count("1", "3")
		eventuallyEqual(n, "the lines with no agent", lines("counter"), "1\n2\n3")
		n.expectContains("the scope's status", n.systemctl("status", counter.Scope), "counter.main[")
		expectEqual(n, "the lines in the scope's name", n.journal("_SYSTEMD_UNIT="+counter.Scope), "1\n2\n3")

		journald, keeper := n.mainPID("systemd-journald"), n.mainPID(keeperUnit)
		n.startAgent()
		n.sh(`cp "$1" "$1.new"; mv "$1.new" "$1"`, keeperProgram)
		n.kill("STOP", journald)
		count("4", "3000")
		n.systemctl("restart", agentUnit)
		eventuallyEqual(n, "the keeper's program", func() string { return n.must("readlink", procFile(keeper, "exe")) }, keeperProgram)
		count("3001", "3500")
		n.kill("CONT", journald)
		eventuallyEqual(n, "the number of lines", func() int { return len(strings.Fields(lines("counter")())) }, 3500)
		n.systemctl("restart", "systemd-journald")
		count("3501", "4000")
		eventuallyEqual(n, "every line, once", lines("counter"), n.must("seq", "4000"))
	})
}
