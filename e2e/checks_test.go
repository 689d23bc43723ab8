package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func checkBlock(name, kind string, terms ...string) string {
	return block("check", fmt.Sprintf("name = %q\ntype = %q", name, kind), `interval = "1s"`, `timeout = "1s"`, strings.Join(terms, "\n"))
}

func scriptCheck(name, script string, terms ...string) string {
	return checkBlock(name, "script", append(terms, `command = "/bin/sh"`, `args = ["-c", `+quote(script)+`]`)...)
}

func serviceBlock(terms ...string) string {
	return block("service", append(terms, `name = "service"`)...)
}

// awaitChecks waits until an allocation's checks have these statuses, by name.
func (n *node) awaitChecks(allocID string, want map[string]string) (latest map[string]api.AllocCheckStatus) {
	n.t.Helper()
	eventuallyEqual(n, "the checks", func() map[string]string {
		statuses := map[string]string{}
		latest = map[string]api.AllocCheckStatus{}
		for check := range maps.Values(decode[api.AllocCheckStatuses](n, n.holdfast("alloc", "checks", "-json", allocID))) {
			statuses[check.Check], latest[check.Check] = check.Status, check
		}
		return statuses
	}, want)
	return latest
}

func TestHTTPAndTCPChecks(t *testing.T) {
	n := newNode(t)
	n.write("/srv/site/health", "well")
	web := n.launch(job{
		ID: "web", Command: witnessAfter(`python3 -m http.server --bind 127.0.0.1 --directory /srv/site "$NOMAD_PORT_http" & echo $! >/run/server`, "web"),
		InTask: block("resources", "cpu = 5", "memory = 100"),
		InGroup: block("network", `port "http" {}`) +
			serviceBlock(`provider = "nomad"`, `port = "http"`, checkBlock("page", "http", `path = "/health"`), checkBlock("socket", "tcp")),
	})
	n.awaitChecks(web.AllocID, map[string]string{"page": "success", "socket": "success"})
	n.crashAgent()
	n.must("rm", "/srv/site/health")
	n.awaitChecks(web.AllocID, map[string]string{"page": "failure", "socket": "success"})
	n.awaitSaying("404", "alloc", "status", web.AllocID)
	n.kill("KILL", decode[int](n, n.read("/run/server")))
	n.awaitChecks(web.AllocID, map[string]string{"page": "failure", "socket": "failure"})
	n.expectUndisturbed(web)
}

func TestScriptChecks(t *testing.T) {
	n := newNode(t)
	for _, driver := range []string{"raw_exec", "exec"} {
		n.step("beside a task of "+driver, func(n *node) {
			n.submit(job{ID: driver, Driver: driver, Command: []string{"/bin/sleep", "infinity"}, InTask: serviceBlock(
				scriptCheck("ready", `echo "$NOMAD_JOB_ID $(id -u) $(readlink /proc/self/ns/pid) $(readlink /proc/self/ns/mnt)"; test -e "$NOMAD_TASK_DIR/ready"`+" || exit 2"))})
			task := n.awaitTask(driver)
			n.awaitChecks(task.AllocID, map[string]string{"ready": "failure"})
			n.crashAgent()
			n.write(allocDir(task.AllocID)+"/main/local/ready", "")
			output := n.awaitChecks(task.AllocID, map[string]string{"ready": "success"})["ready"].Output
			n.expectContains("the check's job, user and namespaces", output,
				n.sh(`echo "$1 $(awk '/^Uid/ { print $2 }' "$2/status") $(readlink "$2/ns/pid") $(readlink "$2/ns/mnt")"`, driver, procFile(task.PID, "")))
			n.holdfast("job", "stop", driver)
			n.expectNothingLeft()
		})
		n.step("one that hangs in "+driver, func(n *node) {
			name := "hung-" + driver
			n.submit(job{ID: name, Driver: driver, Command: []string{"/bin/sleep", "infinity"},
				InTask: serviceBlock(scriptCheck("hangs", `echo >>"$NOMAD_TASK_DIR/tries"; trap '' TERM INT; sleep 5555 & sleep 5555`))})
			task := n.awaitTask(name)
			var hung []string
			n.eventually("a check in the task's cgroup", func() bool {
				hung = strings.Fields(n.sh(`for pid in $(pgrep -fx 'sleep 5555'); do grep -l "$1" "/proc/$pid/cgroup" | cut -d/ -f3; done`, task.Scope))
				return len(hung) == 2
			})
			n.crashAgent()
			for _, pid := range hung {
				n.awaitDeath(decode[int](n, pid))
			}
			n.awaitChecks(task.AllocID, map[string]string{"hangs": "failure"})
			n.awaitSaying("no result within 1s", "alloc", "checks", task.AllocID)
			expectEqual(n, "the task's PID", n.awaitTask(name).PID, task.PID)
			n.holdfast("job", "stop", name)
			n.expectNothingLeft()
		})
	}
}

func TestCheckRestartCostsAnAttempt(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{
		ID: "web", Command: witnessAfter("rm -f /run/sick", "web"),
		InGroup: block("restart", "attempts = 1", `delay = "100ms"`, `mode = "fail"`) + block("reschedule", "attempts = 0", "unlimited = false"),
		InTask:  serviceBlock(scriptCheck("well", `test ! -e /run/sick || { echo >>/run/failures; exit 2; }`, block("check_restart", "limit = 3", `grace = "0s"`))),
	})
	n.awaitChecks(web.AllocID, map[string]string{"well": "success"})
	n.write("/run/sick", "")
	n.awaitStory("web", "start SIGINT exit start")
	if failures := decode[int](n, n.sh("wc -l </run/failures")); failures < 3 {
		t.Errorf("the restart came after %d failures, and the limit is 3", failures)
	}
	expectEqual(n, "the attempts used", n.awaitTask("web").AttemptsUsed, 1)

	n.write("/run/sick", "")
	n.crashAgent()
	n.awaitOutcome("web", "failed")
	n.expectStory("web", told(2, "start SIGINT exit"))
	n.expectContains("the events", history(n.alloc(web.AllocID).TaskStates[mainTask]), `check "well" is unhealthy`, "used up")
}
