package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"holdfast/internal/wire"
)

// expectFindings runs doctor, which must exit with that code and have findings that start "level check: text".
func (n *node) expectFindings(code int, findings ...string) {
	n.t.Helper()
	result := n.try("holdfast", "doctor", "-json")
	var lines []string
	for _, finding := range decode[struct{ Findings []wire.Finding }](n, result.Stdout).Findings {
		lines = append(lines, fmt.Sprintf("%s %s: %s", finding.Level, finding.Check, finding.Text))
	}
	n.expectContains("the findings", strings.Join(lines, "\n"), findings...)
	expectEqual(n, "the exit code after\n"+strings.Join(lines, "\n"), result.Code, code)
}

func TestWhyTopAndLogs(t *testing.T) {
	n := newNode(t)
	n.submit(
		job{ID: "db", Command: witnessAfter("sleep 1000 &", "db", "stubborn"), InTask: `kill_timeout = "1h"`},
		job{ID: "crash", Command: shell("exit 3"), InGroup: block("restart", `delay = "10m"`)},
		job{ID: "huge", InTask: block("resources", "memory = 99999999")},
	)
	db := n.awaitTask("db")
	n.awaitStory("db", "start")
	child := n.sh(`pgrep -P "$1" sleep`, strconv.Itoa(db.PID))

	n.step("targets", func(n *node) {
		for _, target := range []string{"db", db.AllocID[:8], db.Scope, strconv.Itoa(db.PID), child} {
			n.expectContains("why "+target, n.holdfast("why", target), "to keep running", "2 processes in "+db.Scope, "run ordered by uid 0")
		}
		n.expectContains("why 1", n.holdfast("why", "1"), "PID 1 is not holdfast's")
		n.expectContains("the keeper", n.holdfast("why", strconv.Itoa(n.mainPID(keeperUnit))), "is no task")
		n.expectContains("the error", n.says(1, "why", "nonesuch"), "nothing matches")
		n.awaitSaying("its next try, after the restart delay; until", "why", "crash")
		n.awaitSaying(`a place for group "group" (1 unplaced)`, "why", "huge")
	})
	n.step("top", func(n *node) {
		n.submit(job{ID: "busy", Command: []string{"nice", "sh", "-c", "while :; do :; done"}})
		n.awaitTask("busy")
		n.eventually("the busy task to come first", func() bool {
			tasks := decode[wire.NodeUsage](n, n.holdfast("top", "-json")).Tasks
			return len(tasks) == 2 && tasks[0].Job == "busy" && tasks[0].CPUPercent > 0 && tasks[1].Processes == 2 && tasks[1].MemoryBytes > 0
		})
		n.holdfast("stop", "busy")
		n.expectContains("top", n.holdfast("top", "-interval", "100ms", "db"), "1 task", "db.group[0]", "Mem Pressure")
	})
	n.step("following a job as it grows, through a restart of the agent", func(n *node) {
		n.submit(job{ID: "chat", Count: 2, Command: shell(`echo "hello $NOMAD_ALLOC_INDEX"; trap 'echo bye; exit' INT; while :; do sleep 0.1; done`)})
		wait := n.inBackground("sh", "-c", "holdfast logs -f chat >/run/followed")
		n.eventually("two greetings", func() bool { return strings.Count(n.read("/run/followed"), "hello") == 2 })
		n.restartAgent()
		n.holdfast("job", "scale", "-detach", "chat", "3")
		n.eventually("a third", func() bool { return strings.Contains(n.read("/run/followed"), "group[2] main | hello 2") })
		n.holdfast("stop", "chat")
		wait()
		followed := n.read("/run/followed")
		expectEqual(n, "the greetings and farewells in\n"+followed, []int{strings.Count(followed, " main | hello"), strings.Count(followed, " main | bye")}, []int{3, 3})
	})
	n.step("a purged job that is still stopping, with the agent up and down", func(n *node) {
		n.holdfast("stop", "-purge", "-detach", "db")
		n.awaitSaying("SIGINT sent", "why", "db")
		line := regexp.MustCompile(`stop ordered [-0-9: ]+ by uid 0; SIGINT sent [-0-9: ]+; 2 processes left; SIGKILL at [-0-9: ]+\n`)
		up := n.holdfast("why", "db")
		n.expectContains("why", up, "purged, and forgotten once", "purge ordered by uid 0")
		n.stopAgent()
		for _, said := range []string{up, n.holdfast("why", child)} {
			if !line.MatchString(said) {
				n.t.Errorf("no line tells of the stop:\n%s", said)
			}
		}
		n.kill("KILL", db.PID)
		n.awaitSaying("dead: killed by SIGKILL", "why", "db")
	})
}

func TestOnStopAndApply(t *testing.T) {
	n := newNode(t)
	type applied struct {
		Changed bool
		Jobs    []struct{ ID, Action string }
	}
	expectApplied := func(n *node, changed bool, actions string, flags ...string) {
		n.t.Helper()
		got := decode[applied](n, n.holdfast(append([]string{"apply", "-json", "/srv/site"}, flags...)...))
		expectEqual(n, "what apply did", fmt.Sprint(got.Changed, got.Jobs), fmt.Sprint(changed, " [", actions, "]"))
	}
	const quick = "update {\nmax_parallel = 0\n}"

	n.step("apply", func(n *node) {
		n.write("/srv/site/a.nomad", job{ID: "a", InGroup: quick}.hcl())
		n.write("/srv/site/b.nomad.hcl", job{ID: "b", InGroup: quick}.hcl())
		expectApplied(n, true, "{a create} {b create}", "-dry-run")
		expectEqual(n, "the jobs after a dry run", n.jobIDs(), []string{})
		expectApplied(n, true, "{a create} {b create}")
		expectEqual(n, "the tasks once apply has returned", len(n.ps().Tasks), 2)
		n.expectContains("the stored source", get[struct{ Source string }](n, "/v1/job/a/submission?version=0").Source, `job "a" {`)
		expectApplied(n, false, "{a none} {b none}")

		n.sh("mv /srv/site/b.nomad.hcl /srv/site/b.off")
		expectApplied(n, false, "{a none}")
		expectApplied(n, true, "{a none} {b stop}", "-prune")
		expectEqual(n, "the pruned job's tasks", len(n.tasks("b")), 0)
		expectApplied(n, false, "{a none}", "-prune")
		n.sh("mv /srv/site/b.off /srv/site/b.nomad.hcl")
		n.write("/srv/site/a.nomad", job{ID: "a", InGroup: quick, InTask: `kill_timeout = "9s"`}.hcl())
		expectApplied(n, true, "{a update} {b start}")
	})
	n.step("on-stop", func(n *node) {
		agent := n.mainPID(agentUnit)
		n.expectContains("on-stop", n.holdfast("on-stop"), "would leave 2 tasks running")
		n.expectContains("on-stop drain", n.holdfast("on-stop", "drain"), "would drain 2 tasks", "mixed (/etc/systemd/system/holdfast.service.d/on-stop.conf)")
		expectEqual(n, "a second time, the change", decode[wire.OnStop](n, n.holdfast("on-stop", "-json", "drain")).Changed, false)

		n.write("/etc/holdfast/test.hcl", "client {\ndrain_on_shutdown {\ndeadline = \"5m\"\n}\n}")
		n.systemctl("reload", agentUnit)
		n.expectContains("the refusal", n.says(1, "on-stop", "keep"), "drain_on_shutdown block makes it a drain", "5m0s")
		const override = "/etc/systemd/system/holdfast.service.d/override.conf"
		n.write(override, "[Service]\nKillMode=mixed\n")
		n.expectContains("the refusal", n.says(1, "on-stop", "stop"), override+" overrides")
		n.must("rm", override)
		n.expectContains("on-stop stop", n.holdfast("on-stop", "stop"), "would stop 2 tasks")
		expectEqual(n, "the agent's PID", n.mainPID(agentUnit), agent)

		n.stopAgent()
		expectEqual(n, "the tasks' processes", n.taskProcesses(), []string{})
		n.expectContains("with the agent down", n.holdfast("on-stop", "drain"), "is not running", "mixed")
	})
	n.step("on-stop for a user", func(n *node) {
		n.sh("useradd --create-home --uid 1500 alice; loginctl enable-linger alice; systemctl start user@1500.service")
		n.write("/home/alice/.config/systemd/user/holdfast.service", "[Service]\nType=notify\nExecStart=/usr/bin/holdfast agent\nKillMode=process\n")
		n.must("chown", "-R", "alice:", "/home/alice")
		alice := func(argv ...string) string {
			return n.must(append([]string{"setpriv", "--reuid=alice", "--regid=alice", "--init-groups", "env", "HOME=/home/alice", "XDG_RUNTIME_DIR=/run/user/1500"}, argv...)...)
		}
		n.expectContains("before her agent has run", alice("holdfast", "on-stop", "stop"), "/home/alice/.config/systemd/user/holdfast.service.d/on-stop.conf")
		alice("systemctl", "--user", "start", agentUnit)
		alice("holdfast", "run", n.jobFile(job{ID: "hers", InGroup: quick}.hcl()))
		n.expectContains("on-stop", alice("holdfast", "on-stop"), "`systemctl --user stop holdfast.service` would stop 1 task")
		n.expectContains("doctor", alice("holdfast", "doctor"), "agree with the 1 live scope", "systemctl --user enable")
	})
}

func TestDoctorAndDebug(t *testing.T) {
	const canary = "c4n4ry"
	n := newNode(t)
	n.configure("client {\njournal_task_output = true\nmeta {\nkey = \"" + canary + "\"\n}\n}")
	n.holdfast("run", "-detach", n.jobFile("# "+canary+"\n"+job{
		ID: "secretive", Type: "batch", Command: shell("echo " + canary + "; exec sleep 1000"),
		InJob:  block("meta", `a = "`+canary+`"`) + block("parameterized", `meta_optional = ["b"]`),
		InTask: block("env", `C = "`+canary+`"`) + block("dispatch_payload", `file = "input"`),
	}.hcl()))
	n.sh(`printf "$1" | holdfast job dispatch -detach -meta "b=$1" secretive -`, canary)
	web := n.launch(job{ID: "web"})
	n.eventually("the secret in the journal", func() bool { return strings.Contains(n.journal("HOLDFAST_STREAM=stdout"), canary) })
	agent, keeper := n.mainPID(agentUnit), n.mainPID(keeperUnit)

	// expectArchive returns the names of the archive's files, and their text.
	expectArchive := func(n *node, name string) (names, text string) {
		n.t.Helper()
		n.holdfast("debug", "-output", "/root/"+name)
		expectEqual(n, "the mode", n.must("stat", "-c", "%a", "/root/"+name), "600")
		text = n.sh(`tar -xOzf "$1" --exclude='*.pprof'`, "/root/"+name)
		for _, secret := range []string{canary, "YzRuNHJ5"} { // the payload would be in base64
			if at := strings.Index(text, secret); at >= 0 {
				n.t.Errorf("the archive has a secret after: %s", text[max(0, at-200):at])
			}
		}
		return n.sh(`tar -tzf "$1" | cut -d/ -f2 | xargs`, "/root/"+name), text
	}

	n.step("a healthy node", func(n *node) {
		n.expectFindings(0, "ok systemd", "ok units", "ok config", "ok agent", "ok keeper", "ok records: they agree with the 2 live scopes")
		names, text := expectArchive(n, "whole")
		expectEqual(n, "the archive", names, "version.txt goroutines.txt heap.pprof state.json node.json tasks.json events.ndjson records.json journal.txt doctor.txt")
		n.expectContains("the archive", text, "node.(*Node).Run", "[redacted]", "JobRegistered", "ready on /run/holdfast/api.sock", web.Scope)
		n.expectContains("the refusal", n.says(1, "debug", "-output", "/root/whole"), "it exists")
		expectEqual(n, "the PIDs", []int{n.mainPID(agentUnit), n.mainPID(keeperUnit)}, []int{agent, keeper})
	})
	n.step("warnings", func(n *node) {
		n.sh(`systemctl disable holdfast
systemd-run --quiet --scope --slice=holdfast.slice --unit=holdfast-lost.scope sleep 1000 >/dev/null 2>&1 &
cd /usr/libexec/holdfast; cp holdfast-keeper new; mv new holdfast-keeper
echo 'datacenter = "other"' >/etc/holdfast/more.hcl
touch "$(systemctl show --value --property=FragmentPath holdfast)"`)
		eventuallyEqual(n, "the stray scope", func() int { return len(n.taskProcesses()) }, 3)
		n.expectFindings(0, "warning units: holdfast.service is not enabled", "warning units: a unit's files have changed", "warning config: the config has changed",
			"runs an older file", "warning records: processes run with no record, and are left alone, in holdfast-lost.scope")
		n.systemctl("stop", "holdfast-lost.scope")
	})
	n.step("with the agent, the keeper and systemd frozen", func(n *node) {
		n.kill("STOP", agent)
		n.kill("STOP", keeper)
		must(n.t, n.FreezeInit())
		wait := n.concurrently(func(ctx context.Context) error {
			result, err := n.Run(ctx, "holdfast", "why", "web")
			if err == nil && !strings.Contains(result.Stdout, "1 process in "+web.Scope) {
				err = fmt.Errorf("why says:\n%s%s", result.Stdout, result.Stderr)
			}
			return err
		})
		names, text := expectArchive(n, "frozen")
		wait()
		must(n.t, n.ThawInit())
		n.kill("CONT", agent)
		n.kill("CONT", keeper)
		expectEqual(n, "the archive", names, "version.txt records.json journal.txt doctor.txt missing.txt")
		n.expectContains("the archive", text, "failure  systemd  systemd is not answering", "failure  agent    the agent does not answer",
			fmt.Sprintf("failure  keeper   the keeper (PID %d) does not answer", keeper), "ok       records")
		n.expectUndisturbed(web)
	})
	n.step("with the agent down", func(n *node) {
		n.write("/etc/holdfast/more.hcl", "client {")
		n.try("systemctl", "restart", agentUnit)
		n.kill("KILL", web.PID)
		n.awaitDeath(web.PID)
		n.systemctl("stop", keeperUnit)
		n.write(dataDir+"/records/torn.alloc", "{")
		n.expectFindings(1, "failure units: holdfast.service has failed", "failure config: the next agent would refuse", "failure agent: the agent is down",
			"failure keeper: the keeper is not running", "torn.alloc is damaged", "warning records: recorded as running, and has no process: "+web.Scope)
		expectEqual(n, "whether the damaged record was left", n.exists(dataDir+"/records/torn.alloc"), true)

		n.sh(`mount -t tmpfs -o size=64k tmpfs "$1"`, dataDir)
		n.expectFindings(1, "failure disk: "+dataDir+" is full")
	})
}
