package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/cgroup"
	"holdfast/internal/paths"
)

// The least resources that a task can ask for, since the scheduler counts them.
const jobTemplate = `job %q {
  group "work" {
    count = %d
    task "work" {
      driver = "raw_exec"
      config {
        command = "/bin/bash"
        args    = [%q]
      }
      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}
`

var installed = paths.System(paths.DefaultName)

// holdfast is the packaged product, with no config.
type holdfast struct{ deb string }

func (h holdfast) install(ctx context.Context) error {
	if err := command(ctx, "dpkg", "--install", h.deb); err != nil {
		return err
	}
	return command(ctx, "holdfast", "node", "status")
}

func jobFile(j job) string { return filepath.Join(workDir, j.name+".nomad.hcl") }

func (holdfast) prepare(j job) error {
	return os.WriteFile(jobFile(j), fmt.Appendf(nil, jobTemplate, j.name, j.count, j.script), 0o644)
}

func (holdfast) submit(ctx context.Context, j job) error {
	return command(ctx, "holdfast", "job", "run", "-detach", jobFile(j))
}

func (holdfast) stop(ctx context.Context, j job) error {
	return command(ctx, "holdfast", "job", "stop", "-detach", j.name)
}

func (holdfast) restart(ctx context.Context) error {
	return command(ctx, "systemctl", "restart", installed.AgentUnit())
}

func newClient() (*api.Client, error) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", installed.Socket())
	}}
	return api.NewClient(&api.Config{Address: "http://localhost", HttpClient: &http.Client{Transport: transport}})
}

// settle waits for the job's deployment, which judges each task's health some seconds after its start.
func (holdfast) settle(ctx context.Context, j job) error {
	client, err := newClient()
	if err != nil {
		return err
	}
	for query := new(api.QueryOptions).WithContext(ctx); ; {
		deployment, meta, err := client.Jobs().LatestDeployment(j.name, query)
		if err != nil || deployment == nil || deployment.Status != api.DeploymentStatusRunning {
			return err
		}
		query.WaitIndex = meta.LastIndex
	}
}

func (holdfast) poke(ctx context.Context, id string) error {
	client, err := newClient()
	if err != nil {
		return err
	}
	return client.Allocations().Signal(&api.Allocation{ID: id}, new(api.QueryOptions).WithContext(ctx), "", "SIGUSR1")
}

func (holdfast) list(ctx context.Context) error { return command(ctx, "holdfast", "ps") }

func (holdfast) processes(context.Context) (map[string][]int, error) {
	parts := map[string][]int{}
	for part, unit := range map[string]string{"agent": installed.AgentUnit(), "keeper": installed.KeeperUnit()} {
		group, err := cgroup.At("/system.slice/" + unit)
		if err != nil {
			return nil, err
		}
		if parts[part], err = group.Processes(); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func command(ctx context.Context, argv ...string) error {
	if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, output)
	}
	return nil
}
