package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// On loopback alone, and with no look-up of any outside service.
const nomadConfig = `bind_addr = "127.0.0.1"
disable_update_check = true
advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
`

var nomadRoles = map[string]string{
	"server": `ports { http = 5646 }
server { enabled = true, bootstrap_expect = 1 }`,
	"client": `plugin "raw_exec" { config { enabled = true } }
client {
  enabled = true
  servers = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb = 100000
  gc_max_allocs = 5000
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}`,
}

// nomad is a server and a client. Only the client is restarted, as it is by its users.
type nomad struct{ byAPI }

func newNomad() nomad { return nomad{newByAPI("tcp", "127.0.0.1:4646")} }

func (n nomad) install(ctx context.Context) error {
	if err := os.Chmod(nodeNomad, 0o755); err != nil {
		return err
	}
	for _, role := range []struct {
		name  string
		ready func() error
	}{{"server", hasLeader}, {"client", n.hasDriver}} {
		config := "/etc/nomad-" + role.name + ".hcl"
		text := fmt.Sprintf("%sdata_dir = \"/var/lib/nomad-%s\"\n%s\n", nomadConfig, role.name, nomadRoles[role.name])
		unit := fmt.Sprintf("[Service]\nExecStart=%s agent -config %s\nKillMode=process\nKillSignal=SIGINT\nLimitNOFILE=65536\nTasksMax=infinity\n", nodeNomad, config)
		if err := errors.Join(
			os.WriteFile(config, []byte(text), 0o644),
			os.WriteFile("/etc/systemd/system/nomad-"+role.name+".service", []byte(unit), 0o644),
			command(ctx, "systemctl", "start", "nomad-"+role.name),
		); err != nil {
			return err
		}
		if err := until(ctx, role.ready); err != nil {
			return err
		}
	}
	return nil
}

func hasLeader() error {
	_, _, err := newByAPI("tcp", "127.0.0.1:5646").client.Nodes().List(nil)
	return err
}

func (n nomad) hasDriver() error {
	nodes, _, err := n.client.Nodes().List(nil)
	if err == nil && (len(nodes) == 0 || nodes[0].Status != api.NodeStatusReady || nodes[0].Drivers["raw_exec"] == nil) {
		return errors.New("the client is not ready")
	}
	return err
}

func (nomad) restart(ctx context.Context) error {
	return command(ctx, "systemctl", "restart", "nomad-client")
}

func (nomad) list(ctx context.Context, j job) error {
	return command(ctx, nodeNomad, "job", "allocs", "-address", "http://127.0.0.1:4646", j.name)
}

// processes goes by the program, since Nomad's helpers are copies of it in many cgroups.
func (nomad) processes(context.Context) (map[string][]int, error) {
	links, err := filepath.Glob("/proc/[0-9]*/exe")
	var pids []int
	for _, link := range links {
		if program, _ := os.Readlink(link); program == nodeNomad { // it may have ended
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link))) // the pattern matched
			pids = append(pids, pid)
		}
	}
	return map[string][]int{"": pids}, err
}
