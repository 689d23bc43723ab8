package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func (n *node) environment(pid int) map[string]string {
	n.t.Helper()
	variables := map[string]string{}
	for entry := range strings.SplitSeq(n.must("cat", procFile(pid, "environ")), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok {
			variables[name] = value
		}
	}
	return variables
}

func TestPlacementFields(t *testing.T) {
	n := newNode(t)
	n.configure("datacenter = \"attic\"\nclient {\nmeta { rack = \"r1\" }\n}")
	onRack := func(rack string) string {
		return fmt.Sprintf("constraint {\nattribute = \"${meta.rack}\"\nvalue = %q\n}", rack)
	}

	n.step("datacenters and constraints", func(n *node) {
		n.launch(job{ID: "here", InJob: `datacenters = ["cellar", "att*"]`, InGroup: onRack("r1"),
			InTask: "constraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"linux\"\n}"})
		for _, unplaced := range []struct {
			job  job
			says string
		}{
			{job{ID: "elsewhere", InJob: `datacenters = ["cellar"]`}, `it is in datacenter "attic"`},
			{job{ID: "by-job", InJob: onRack("r2")}, "${meta.rack} = r2"},
			{job{ID: "by-group", InGroup: onRack("r3")}, "${meta.rack} = r3"},
			{job{ID: "by-task", InTask: onRack("r3")}, "${meta.rack} = r3"},
		} {
			n.expectContains("the message", n.mustFail(2, "holdfast", "job", "run", n.jobFile(unplaced.job.hcl())), unplaced.says)
			n.expectContains("the status", n.holdfast("job", "status", unplaced.job.ID), unplaced.says)
		}
		expectEqual(n, "the processes in scopes", len(n.taskProcesses()), 1)
		n.configure("datacenter = \"attic\"\nclient {\nmeta { rack = \"r2\" }\n}")
		n.awaitStory("by-job", "start")
	})

	n.step("count and several tasks", func(n *node) {
		name := "${NOMAD_TASK_NAME}-${NOMAD_ALLOC_INDEX}"
		pair := job{ID: "pair", Count: 3, Command: witness(name),
			InGroup: "update {\nmax_parallel = 0\n}\n" + task{Name: "side", Command: witness(name)}.hcl()}
		n.submit(pair)
		for _, task := range n.awaitRunning("pair", 6) {
			n.expectContains("the cgroup", n.read(procFile(task.PID, "cgroup")), task.Scope)
			expectEqual(n, "the scope's processes", n.read("/sys/fs/cgroup/holdfast.slice/"+task.Scope+"/cgroup.procs"), strconv.Itoa(task.PID))
		}
		n.awaitStory("main-2", "start")
		n.awaitStory("side-2", "start")
		pair.Count = 2
		n.submit(pair)
		for _, task := range []string{"main", "side"} {
			n.awaitStory(task+"-2", "start SIGINT exit")
			n.awaitStory(task+"-1", "start")
			n.awaitStory(task+"-0", "start")
		}
	})

	n.step("namespace", func(n *node) {
		n.submit(job{ID: "twin", Command: witness("twin-${NOMAD_NAMESPACE}")},
			job{ID: "twin", Command: witness("twin-${NOMAD_NAMESPACE}"), InJob: `namespace = "staging"`})
		n.awaitStory("twin-default", "start")
		n.awaitStory("twin-staging", "start")
		expectEqual(n, "the namespaces", len(get[[]api.Namespace](n, "/v1/namespaces")), 2)
		expectEqual(n, "the jobs in staging", len(get[[]api.JobListStub](n, "/v1/jobs?namespace=staging")), 1)
		n.holdfast("job", "stop", "-namespace", "staging", "twin")
		n.expectStory("twin-staging", "start SIGINT exit")
		n.expectStory("twin-default", "start")
	})
}

func TestTaskEnvironmentAndFolders(t *testing.T) {
	n := newNode(t)
	n.must("useradd", "--user-group", "--groups", "users", "alice")
	n.configure("name = \"box\"\nclient {\nmeta { rack = \"r1\" }\n}")
	web := n.launch(job{
		ID: "web", Command: witness("web", "from=${node.unique.name}:${NOMAD_META_tier}:${GREETING}"),
		InJob:   "meta {\nowner = \"job\"\ntier = \"job\"\n}",
		InGroup: "meta {\ntier = \"group\"\n}",
		InTask: `user = "alice"
meta { role = "task" }
env {
  GREETING = "hello"
  PLACE    = "${node.datacenter}/${meta.rack}/${attr.kernel.name}/${NOMAD_ALLOC_INDEX}"
}
resources {
  cpu    = 50
  memory = 64
}`,
	})
	root := allocDir(web.AllocID)

	environment := n.environment(web.PID)
	for name, want := range map[string]string{
		"NOMAD_ALLOC_ID": web.AllocID, "NOMAD_SHORT_ALLOC_ID": web.AllocID[:8], "NOMAD_ALLOC_NAME": "web.group[0]", "NOMAD_ALLOC_INDEX": "0",
		"NOMAD_JOB_ID": "web", "NOMAD_JOB_NAME": "web", "NOMAD_GROUP_NAME": "group", "NOMAD_TASK_NAME": mainTask,
		"NOMAD_NAMESPACE": "default", "NOMAD_DC": "dc1", "NOMAD_REGION": "global", "NOMAD_CPU_LIMIT": "50", "NOMAD_MEMORY_LIMIT": "64",
		"NOMAD_ALLOC_DIR": root + "/alloc", "NOMAD_TASK_DIR": root + "/main/local", "NOMAD_SECRETS_DIR": root + "/main/secrets",
		"NOMAD_META_owner": "job", "NOMAD_META_tier": "group", "NOMAD_META_role": "task", "NOMAD_META_ROLE": "task",
		"GREETING": "hello", "PLACE": "dc1/r1/linux/0", "USER": "alice",
		// What systemd tells the agent and the keeper is not for the tasks.
		"NOTIFY_SOCKET": "", "WATCHDOG_USEC": "", "LISTEN_FDS": "", "JOURNAL_STREAM": "", "INVOCATION_ID": "",
	} {
		expectEqual(n, name, environment[name], want)
	}
	n.expectContains("the arguments", n.read(procFile(web.PID, "cmdline")), "from=box:group:hello")
	expectEqual(n, "the working directory", n.must("readlink", procFile(web.PID, "cwd")), root+"/main")
	expectEqual(n, "the user and groups", strings.Fields(n.must("ps", "-o", "user=,group=,supgrp=", strconv.Itoa(web.PID))), []string{"alice", "alice", "users,alice"})
	expectEqual(n, "the OOM score", n.read(procFile(web.PID, "oom_score_adj")), "0")

	const fill = `for dir in alloc/data main/local main/secrets; do runuser -u alice -- sh -c "echo kept-$dir >$1/$dir/file"; done`
	secretsType := func() string { return n.must("stat", "--file-system", "--format=%T", root+"/main/secrets/") }
	n.sh(fill, root)
	expectEqual(n, "the secrets' file system", secretsType(), "tmpfs")
	n.mustFail(1, "runuser", "-u", "nobody", "--", "cat", root+"/main/secrets/file")

	n.reboot()
	n.expectBackForFree("web")
	expectEqual(n, "the shared file", n.read(root+"/alloc/data/file"), "kept-alloc/data")
	expectEqual(n, "the local file", n.read(root+"/main/local/file"), "kept-main/local")
	expectEqual(n, "the secrets after a reboot", n.must("ls", root+"/main/secrets/"), "")
	expectEqual(n, "the secrets' file system after a reboot", secretsType(), "tmpfs")
	n.sh(fill, root)

	n.holdfast("job", "stop", "web")
	n.eventually("the secrets to go", func() bool { return !n.exists(root + "/main/secrets/file") })
}

func TestRestartPolicyIsFollowedAcrossAgentRestarts(t *testing.T) {
	const delay = time.Second
	n := newNode(t)
	n.submit(job{ID: "crasher", Command: witness("crasher", "exit=3"), InGroup: `
restart {
  attempts = 2
  interval = "1h"
  delay    = "1s"
  mode     = "fail"
}
reschedule {
  attempts  = 0
  unlimited = false
}`})
	n.eventually("the first run", func() bool { return n.story("crasher") != "" })
	n.systemctl("restart", agentUnit)
	n.awaitOutcome("crasher", "failed")
	n.expectStory("crasher", "start exit start exit start exit")
	notes := n.notes("crasher")
	for i := 2; i < len(notes); i += 2 {
		if waited := notes[i].At.Sub(notes[i-1].At); waited < delay {
			t.Errorf("a restart came after %s, and the delay is %s", waited, delay)
		}
	}
	state := n.allocs("crasher")[0].TaskStates[mainTask]
	expectEqual(n, "the restarts", state.Restarts, 2)
	n.expectContains("the events", history(state), "exited with code 3", "attempts in 1h0m0s are used up")

	// A service that exits 0 has failed too.
	n.launch(job{ID: "quitter", InGroup: quickRetry})
	n.finish("quitter", 0)
	n.awaitStory("quitter", "start exit start")
	expectEqual(n, "the restarts", n.awaitTask("quitter").Restarts, 1)
}

func TestJSONJobFiles(t *testing.T) {
	const body = `{"ID": %[1]q, "TaskGroups": [{"Name": "group", "Tasks": [
	{"Name": "main", "Driver": "raw_exec", "Config": {"command": "/usr/local/bin/witness", "args": [%[1]q]}}]}]}`
	n := newNode(t)
	for name, file := range map[string]string{"bare": body, "wrapped": `{"Job": ` + body + `}`} {
		n.holdfast("job", "run", "-detach", n.jobFile(fmt.Sprintf(file, name)))
		n.awaitStory(name, "start")
	}
}
