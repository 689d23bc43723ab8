package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"holdfast/internal/wire"
)

func TestMistakesInTheCommandLine(t *testing.T) {
	for want, args := range map[string][]string{
		`unknown command "jbo"; did you mean "job"?`:      {"jbo"},
		`unknown command "stauts"; did you mean "status"`: {"job", "stauts"},
		`did you mean "alloc signal"?`:                    {"signal"},
		`unknown flag -purg; did you mean "-purge"?`:      {"stop", "web", "-purg"},
		"unknown flag -zzzzz; see `holdfast ps -help`":    {"ps", "--zzzzz"},
		"-timeout needs a value":                          {"stop", "web", "-timeout"},
		`invalid value "soon"`:                            {"stop", "-timeout=soon", "web"},
		"`holdfast job stop`: JOB is missing":             {"job", "stop"},
		`unexpected argument "b"`:                         {"job", "status", "a", "b"},
		"an argument is empty":                            {"stop", "-yes", ""},
		"-all-tasks and a task's name":                    {"alloc", "restart", "-all-tasks", "3f", "server"},
		`cannot use the address "box:4646"`:               {"-address", "box:4646", "status"},
		"COUNT is missing":                                {"job", "scale", "web"},
		"-deadline and -force exclude each other":         {"node", "drain", "-self", "-enable", "-force", "-deadline=1s"},
		"-force needs -enable":                            {"node", "drain", "-self", "-disable", "-force"},
		"is not of the form KEY=VALUE":                    {"job", "dispatch", "-meta", "key", "report"},
		"Usage: holdfast job COMMAND":                     {"job"},
	} {
		t.Run(want, func(t *testing.T) { newSocket(t).run(args...).exits(1).notes(want).printsExactly("") })
	}
}

func TestHelpAndVersion(t *testing.T) {
	m := newSocket(t)
	m.run("help", "job", "stop").exits(0).prints("Usage: holdfast job stop [flags] JOB...", "-timeout DURATION")
	m.run("stop", "web", "-h").exits(0).prints("Usage: holdfast stop")
	m.run("--version").exits(0).printsExactly("holdfast 0.0.0-dev\n")
}

func TestAgentCommandGetsItsFlagsAndSetsTheExitCode(t *testing.T) {
	m := newSocket(t)
	var got []string
	m.host.Agent = &cli.Command{Name: "agent", Flags: []cli.Flag{&cli.StringSliceFlag{Name: "config"}}, Action: func(c *cli.Context) error {
		got = c.StringSlice("config")
		return cli.Exit("cannot start", 78)
	}}
	m.run("agent", "-config", "a,b", "-config=c").exits(78).notes("holdfast: cannot start")
	if want := []string{"a,b", "c"}; !slices.Equal(got, want) {
		t.Errorf("-config is %q, want %q", got, want)
	}
}

func TestNomadVariablesHaveNoEffect(t *testing.T) {
	other := newSocket(t)
	m := newAgent(t)
	t.Setenv("NOMAD_ADDR", "unix://"+other.socket)
	for _, name := range []string{"REGION", "NAMESPACE", "TOKEN", "HTTP_AUTH", "CACERT", "CAPATH", "CLIENT_CERT", "CLIENT_KEY", "TLS_SERVER_NAME"} {
		t.Setenv("NOMAD_"+name, "nomad")
	}
	m.serve("GET "+wire.TasksPath, func(r *http.Request) any {
		if r.URL.RawQuery != "namespace=%2A" || r.Header.Get("X-Nomad-Token") != "" || r.Header.Get("Authorization") != "" {
			t.Errorf("the request has the query %q and the headers %v", r.URL.RawQuery, r.Header)
		}
		return wire.TaskList{}
	})
	m.addJob("default", "web")
	m.run("ps").exits(0).notes("No tasks on this node.")
	m.run("status").exits(0).prints("web")
}

func TestPrefixes(t *testing.T) {
	m := newAgent(t)
	for _, id := range []string{"web", "web2", "3f", "a/b c"} {
		m.addJob("default", id)
	}
	m.addJob("prod", "web")
	m.addAlloc(allocA, "web")
	m.addAlloc(allocB, "web2")

	m.run("status", "-t", "{{.Job.ID}}", "web").exits(0).printsExactly("web\n")
	m.run("status", "-t", "{{.Job.ID}}", "3f").exits(0).printsExactly("3f\n")
	m.run("status", "-t", "{{.Job.ID}}", "a/").exits(0).printsExactly("a/b c\n")
	m.run("status", "-t", "{{.ID}}", "3f2a").exits(0).printsExactly(allocA + "\n")
	m.run("status", "-t", "{{.ID}}", "box").exits(0).printsExactly(nodeID + "\n")
	m.run("status", "3f2").exits(1).notes("2 matches", allocA, allocB)
	m.run("status", "-namespace=*", "web").exits(1).notes("choose one with -namespace", "namespace prod").omits("web2")
	m.run("status", "db").exits(1).notes(`cannot find "db"`, "other jobs may be missing")
}

func TestStatusShowsWhatHoldfastKnows(t *testing.T) {
	m := newAgent(t)
	m.addJob("default", "web")
	m.addAlloc(allocA, "web")
	m.detail.Pending = []string{"app: needs 9 GiB"}
	m.report(wire.Task{
		State: "running", Scope: "holdfast-web.scope", PID: 4242, StartedAt: time.Now().Add(-time.Hour), ReattachedAt: time.Now(),
		AttemptsUsed: 1, AttemptsAllowed: 2, Interruptions: 3,
	}, "Reattached", "\x1b[2Jsame\nPID")

	m.run("job", "status", "web").exits(0).prints("1 of 1 running tasks, reattached", "app: needs 9 GiB", "1 of 2 used").notes("Warning: other jobs may be missing")
	m.run("alloc", "status", "3f").exits(0).prints("holdfast-web.scope", "= 4242", "1 of 2 used", "Interruptions = 3", `\x1b[2Jsame\nPID`).omits("\x1b")
	m.run("node", "status", "-self").exits(0).prints("On Agent Stop = keep", "web.app[0]").notes("other jobs may be missing")
	for _, args := range [][]string{{"status"}, {"status", "web"}, {"alloc", "status"}, {"alloc", "status", "3f"}, {"node", "status"}, {"status", "box"}, {"version"}} {
		if got := m.run(append(args, "-json")...).exits(0); !json.Valid([]byte(got.stdout)) {
			t.Errorf("%q -json does not print JSON", args)
		}
	}
}

func TestSignalAndRestart(t *testing.T) {
	m := newAgent(t)
	m.addAlloc(allocA, "web")
	m.run("alloc", "signal", "3f", "nope").exits(1).notes("it has server")
	m.run("alloc", "signal", "3f", "server", "-s", "SIGHUP").exits(0)
	if want := `{"Task":"server","Signal":"SIGHUP"}`; string(m.body) != want {
		t.Errorf("the request is %s, want %s", m.body, want)
	}
	m.HandleFunc("PUT /v1/client/allocation/{id}/restart", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "it is not running", http.StatusConflict)
	})
	m.run("alloc", "restart", "3f").exits(1).notes("cannot restart the tasks of allocation 3f2a9c1e: it is not running\n")
}

func withOfflineTasks(m *mockAgent) *mockAgent {
	m.host.Offline = func(_ context.Context, socket string) (wire.TaskList, error) {
		if socket != m.socket {
			m.t.Errorf("Offline got the socket %q, want %q", socket, m.socket)
		}
		return wire.TaskList{Tasks: []wire.Task{
			{Namespace: "default", Job: "web", AllocID: allocA, Task: "a", Scope: "holdfast-a.scope", PID: 7, State: "running", MemoryBytes: 3 << 20},
			{Namespace: "default", Job: "web", AllocID: allocA, Task: "b", Scope: `holdfast-b\x2d.scope`, PID: 8, State: "running"},
			{Namespace: "prod", Job: "web", AllocID: allocB, Task: "a", Scope: "holdfast-prod.scope", PID: 9, State: "running"},
		}}, nil
	}
	return m
}

func TestAgentDown(t *testing.T) {
	m := withOfflineTasks(newSocket(t))
	m.run("ps", "-namespace", "default").exits(0).notes("the agent is down").printsExactly(
		`Job  Alloc     Task  Scope                 PID  State    Uptime  Restarts  Memory
web  3f2a9c1e  a     holdfast-a.scope      7    running  -       0         3.0 MiB
web  3f2a9c1e  b     holdfast-b\x2d.scope  8    running  -       0         -
`)
	m.run("stop", "web").exits(1).notes("systemctl start holdfast", `systemctl stop holdfast-a.scope 'holdfast-b\x2d.scope'`+"\n", "comes back")
	m.run("status").exits(1).notes("cannot list the jobs: the agent is down", "systemctl start holdfast")
}

func TestAgentSilent(t *testing.T) {
	m := withOfflineTasks(newSocket(t))
	m.listen()
	m.runWith("", time.Hour, "ps").exits(0).notes("does not answer", "after 2s").prints("holdfast-prod.scope")
	m.runWith("", 50*time.Millisecond, "status").exits(1).notes("does not answer")
}
