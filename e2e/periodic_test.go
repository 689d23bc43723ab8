package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // the host may have none
)

const everySecond = "* * * * * * *"

func periodicJob(name string, command []string, terms ...string) job {
	return job{ID: name, Type: "batch", Command: command, InGroup: noRetry, InJob: block("periodic", terms...)}
}

func crons(lines ...string) string { return `crons = ["` + strings.Join(lines, `", "`) + `"]` }

// cronAt matches one second only.
func cronAt(at time.Time) string { return at.UTC().Format("5 4 15 2 1 * 2006") }

func TestPeriodicJobs(t *testing.T) {
	n := newNode(t)
	n.step("each start happens once", func(n *node) {
		n.runJob(0, periodicJob("tick", shell(`echo "$NOMAD_JOB_ID" >>/run/ticks`), crons(everySecond)))
		ticks := func() int { return len(strings.Fields(n.read("/run/ticks"))) }
		for _, disturb := range []func(){n.crashAgent, n.restartAgent, func() { n.holdfast("job", "stop", "tick") }} {
			before := ticks()
			n.eventually("two more starts", func() bool { return ticks() >= before+2 })
			disturb()
		}
		expectEqual(n, "the starts that were repeated", n.sh("sort /run/ticks | uniq -d"), "")
		n.expectContains("a child's ID", n.read("/run/ticks"), "tick/periodic-")
		expectEqual(n, "a stopped job has a next launch", n.jobDetail("tick").NextLaunch.IsZero(), true)
	})
	n.step("prohibit_overlap", func(n *node) {
		n.submit(periodicJob("long", witness("long"), crons(everySecond), "prohibit_overlap = true"))
		n.awaitStory("long", "start")
		n.crashAgent()
		skipped := func() int { return strings.Count(n.journal(), "prohibit_overlap is set") }
		before := skipped()
		n.eventually("two skipped starts", func() bool { return skipped() >= before+2 })
		n.expectContains("a forced start", n.says(1, "job", "periodic", "force", "long"), "prohibit_overlap")
		n.expectStory("long", "start")
		n.finish("long", 0)
		n.awaitStory("long", "start exit start")
		n.holdfast("job", "stop", "long")
	})
	n.step("time_zone and a forced start", func(n *node) {
		const zone = "Asia/Kathmandu" // 5:45 from UTC
		location, err := time.LoadLocation(zone)
		must(n.t, err)
		due := time.Now().Add(3 * time.Hour).Truncate(time.Minute)
		n.runJob(0, periodicJob("nightly", witness("nightly", "exit=8"), crons(due.In(location).Format("4 15 * * *")), fmt.Sprintf("time_zone = %q", zone)))
		n.must("rm", "-rf", "/usr/share/zoneinfo") // a minimal host has none
		n.restartAgent()
		n.awaitSaying(due.UTC().Format("15:04:05"), "job", "status", "nightly")
		expectEqual(n, "the next launch", n.jobDetail("nightly").NextLaunch.Unix(), due.Unix())
		n.says(8, "job", "periodic", "force", "-wait", "nightly")
		n.expectStory("nightly", "start exit")
	})
}

func TestOneMissedPeriodicStartIsMadeUp(t *testing.T) {
	n := newNode(t)
	first := time.Now().Add(slack + 2*time.Second)
	last := first.Add(2 * time.Second)
	n.submit(periodicJob("missed", witness("missed", "exit=0"), crons(cronAt(first), cronAt(first.Add(time.Second)), cronAt(last))))
	n.stopAgent()
	time.Sleep(time.Until(last))
	n.expectStory("missed", "")

	n.startAgent()
	n.awaitStory("missed", "start exit")
	n.crashAgent()
	n.settle()
	n.expectStory("missed", "start exit")
}
