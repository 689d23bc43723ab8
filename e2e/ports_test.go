package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func staticPort(label string, number int) string {
	return block(fmt.Sprintf("port %q", label), fmt.Sprint("static = ", number))
}

func (n *node) expectListener(port string, pid int) {
	n.t.Helper()
	n.expectContains("the listener on port "+port, n.must("ss", "-Hltnp", "sport", "=", ":"+port), fmt.Sprintf("pid=%d,", pid))
}

// expectPending submits a job that has no place, and checks that run and status give the same reason.
func (n *node) expectPending(j job, cause string) {
	n.t.Helper()
	said := n.runJob(2, j)
	reason := strings.Join(n.jobDetail(j.ID).Pending, "\n")
	n.expectContains("the reason", strings.ToLower(reason), cause)
	n.expectContains("the verdict", said, reason)
	n.expectContains("the status", n.holdfast("job", "status", j.ID), reason)
	n.expectStory(j.ID, "")
}

func TestPorts(t *testing.T) {
	n := newNode(t)
	n.configure(block("client", "min_dynamic_port = 21000", "max_dynamic_port = 21002"))

	n.step("static and dynamic", func(n *node) {
		web := n.launch(job{ID: "web", Command: listening("${NOMAD_PORT_http}", witness("web")),
			InGroup: block("network", `port "http" {}`, staticPort("admin", 7001))})
		env := n.environment(web.PID)
		port := env["NOMAD_PORT_http"]
		if number, _ := strconv.Atoi(port); number < 21000 || number > 21002 {
			n.t.Errorf("the dynamic port is %q", port)
		}
		n.expectListener(port, web.PID)
		for label, number := range map[string]string{"http": port, "admin": "7001"} {
			for name, want := range map[string]string{"PORT": number, "HOST_PORT": number, "IP": "127.0.0.1", "ADDR": "127.0.0.1:" + number} {
				name = "NOMAD_" + name + "_" + label
				expectEqual(n, name, env[name], want)
			}
		}
		n.crashAgent()
		n.expectContains("the status", n.holdfast("alloc", "status", web.AllocID), "127.0.0.1:"+port, "127.0.0.1:7001")
	})
	n.step("the older network under resources", func(n *node) {
		old := n.launch(job{ID: "old", Command: listening("${NOMAD_PORT_db}", witness("old")),
			InTask: block("resources", "cpu = 5", "memory = 32", block("network", "mbits = 10", `port "db" {}`, staticPort("fixed", 7002)))})
		env := n.environment(old.PID)
		n.expectListener(env["NOMAD_PORT_db"], old.PID)
		expectEqual(n, "the static port", env["NOMAD_PORT_fixed"], "7002")
	})
	n.step("no port is given twice", func(n *node) {
		n.expectPending(job{ID: "rival", InGroup: block("network", staticPort("admin", 7001))}, "7001")
		n.expectPending(job{ID: "greedy", InGroup: block("network", `port "a" {}`, `port "b" {}`)}, "dynamic port")
		n.crashAgent()
		n.holdfast("job", "stop", "web")
		for _, name := range []string{"rival", "greedy"} {
			n.expectNotBefore("the start of "+name, n.awaitNote(name, "start", 1).At, n.lastNote("web", "exit").At)
		}
	})
	n.step("another job's port is free only when its cgroup is empty", func(n *node) {
		network := noRetry + block("network", staticPort("db", 7003))
		n.launch(job{ID: "leaving", InGroup: network, InTask: `kill_timeout = "1h"`, Command: listening("7003", witness("leaving", "stubborn"))})
		n.holdfast("job", "stop", "-purge", "-detach", "leaving")
		n.submit(job{ID: "arriving", InGroup: network, Command: listening("7003", witness("arriving"))})
		n.crashAgent()
		n.settle()
		n.expectStory("arriving", "")
		n.finish("leaving", 0)
		n.expectListener("7003", n.awaitNote("arriving", "start", 1).PID)
	})
	n.step("a port that another program holds", func(n *node) {
		n.must(append([]string{"systemd-run", "--unit=squatter"}, listening("7004", witness("squatter"))...)...)
		squatter := n.awaitNote("squatter", "start", 1)
		blocked := job{ID: "blocked", InGroup: noRetry + block("network", staticPort("http", 7004)), Command: listening("7004", witness("blocked"))}
		n.expectContains("the reason", n.runJob(2, blocked), "7004", "witness", strconv.Itoa(squatter.PID))
		n.crashAgent()
		n.awaitSaying("port 7004", "job", "status", "blocked")
		n.expectStory("squatter", "start")

		n.finish("squatter", 0)
		n.expectListener("7004", n.awaitNote("blocked", "start", 1).PID)
		expectEqual(n, "the attempts used", n.awaitTask("blocked").AttemptsUsed, 0)
		expectEqual(n, "the allocations", len(n.allocs("blocked")), 1)
	})
}

func TestWorkIsPendingUntilItFits(t *testing.T) {
	n := newNode(t)
	n.configure(block("client", "cpu_total_compute = 1000", "memory_total_mb = 1000"))
	for resource, asks := range map[string]string{"memory": "cpu = 5\nmemory = 600", "cpu": "cpu = 600\nmemory = 32"} {
		n.step(resource, func(n *node) {
			first, second := resource[:1]+"-first", resource[:1]+"-second"
			n.launch(job{ID: first, Type: "batch", InTask: block("resources", asks)})
			n.expectPending(job{ID: second, InTask: block("resources", asks)}, resource)
			n.crashAgent()
			n.expectPending(job{ID: second, InTask: block("resources", asks)}, resource)

			n.finish(first, 0)
			n.expectNotBefore("the second start", n.awaitNote(second, "start", 1).At, n.lastNote(first, "exit").At)
			n.holdfast("job", "stop", second)
		})
	}
}
