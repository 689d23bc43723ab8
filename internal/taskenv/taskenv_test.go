package taskenv_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"holdfast/internal/jobspec"
	"holdfast/internal/model"
	"holdfast/internal/taskenv"
)

const jobFile = `job "shop" {
  meta {
    tier  = "job"
    owner = "ops"
  }
  group "web" {
    meta { tier = "group" }
    task "server" {
      driver = "raw_exec"
      config { command = "/bin/true" }
      meta { tier = "task" }
      env {
        URL        = "http://${NOMAD_ADDR_http}/${NOMAD_META_tier}"
        SIBLING    = "$${URL}"
        LANG       = "own"
        odd-name   = "${attr.kernel.name}"
      }
      resources {
        cpu    = 250
        memory = 64
      }
    }
  }
}`

func server(t *testing.T) taskenv.Task {
	t.Helper()
	file, err := jobspec.Parse("shop.hcl", []byte(jobFile), jobspec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	jobspec.Normalize(file.Job)
	group := file.Job.TaskGroups[0]
	return taskenv.Task{
		Job: file.Job, Group: group, Task: group.Tasks[0],
		Node: &model.Node{Name: "n1", Datacenter: "dc1", Attributes: map[string]string{"kernel.name": "linux"}, Meta: map[string]string{"rack": "${meta.rack}!"}},
		Alloc: &model.Alloc{ID: "3f2a9c1e-0000", Job: model.JobKey{ID: "shop"}, Group: "web", Index: 2, Ports: []model.Port{
			{Label: "http", IP: "127.0.0.1", Number: 20001, To: 80},
			{Label: "admin-ui", IP: "::1", Number: 20002},
			{Label: "sql", Task: "db", IP: "127.0.0.1", Number: 20003},
		}},
	}
}

func TestTheEnvironment(t *testing.T) {
	base := map[string]string{"LANG": "inherited", "TZ": "inherited", "NOMAD_DC": "inherited"}
	list := taskenv.New(server(t), taskenv.Folders{"/alloc", "/local", "/secrets"}, base).List()
	for _, want := range strings.Fields(`
		NOMAD_ALLOC_DIR=/alloc NOMAD_TASK_DIR=/local NOMAD_SECRETS_DIR=/secrets
		NOMAD_ALLOC_ID=3f2a9c1e-0000 NOMAD_SHORT_ALLOC_ID=3f2a9c1e NOMAD_ALLOC_NAME=shop.web[2] NOMAD_ALLOC_INDEX=2
		NOMAD_JOB_ID=shop NOMAD_GROUP_NAME=web NOMAD_TASK_NAME=server NOMAD_NAMESPACE=default NOMAD_DC=dc1
		NOMAD_CPU_LIMIT=250 NOMAD_MEMORY_LIMIT=64
		NOMAD_PORT_http=80 NOMAD_HOST_PORT_http=20001 NOMAD_ADDR_admin_ui=[::1]:20002 NOMAD_PORT_db_sql=20003
		NOMAD_META_tier=task NOMAD_META_TIER=task NOMAD_META_owner=ops
		URL=http://127.0.0.1:20001/task SIBLING=${URL} LANG=own TZ=inherited odd_name=linux`) {
		if !slices.Contains(list, want) {
			t.Errorf("%s is missing from %q", want, list)
		}
	}
}

func TestAGroupHasNothingOfItsTasks(t *testing.T) {
	group := server(t)
	group.Task = nil
	env := taskenv.New(group, taskenv.Folders{}, nil)
	if env.Get("NOMAD_META_tier") != "group" || env.Get("NOMAD_TASK_NAME") != "" || env.Get("URL") != "" {
		t.Errorf("got %q", env.List())
	}
}

func TestExpand(t *testing.T) {
	env := taskenv.New(server(t), taskenv.Folders{}, nil)
	for text, want := range map[string]string{
		"${NOMAD_JOB_ID}@${node.unique.name}": "shop@n1",
		`${env["odd-name"]} ${odd-name}`:      "linux linux",
		"${meta.rack}":                        "${meta.rack}!",
		"$LANG ${LANG:-x} ${UNSET} ${LANG":    "$LANG ${LANG:-x} ${UNSET} ${LANG",
	} {
		if got := env.Expand(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestTasksInheritNothingThatIsMeantForTheAgent(t *testing.T) {
	got := taskenv.Inherited([]string{
		"PATH=/opt/bin", "OPTIONS=a=b", "NOTIFY_SOCKET=/run/notify", "LISTEN_FDS=1", "WATCHDOG_USEC=1",
		"NOMAD_TOKEN=t", "HOLDFAST_ADDR=a", "VAULT_TOKEN=t", "AWS_SECRET_ACCESS_KEY=k",
	})
	if want := map[string]string{"PATH": "/opt/bin", "OPTIONS": "a=b"}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if path := taskenv.Inherited(nil)["PATH"]; !strings.Contains(path, ":/usr/bin:") {
		t.Errorf("the default PATH is %q", path)
	}
}
