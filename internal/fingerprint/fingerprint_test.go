package fingerprint

import (
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"holdfast/e2e/innode"
	"holdfast/internal/config"
	"holdfast/internal/model"
)

// In a node, the system is known and the network is the test's own.
func TestMain(m *testing.M) { innode.Main(m) }

func sh(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func describe(t *testing.T, settings config.Config) *model.Node {
	t.Helper()
	node, err := Node("id", settings)
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func TestAttributesAgreeWithTheSystemsTools(t *testing.T) {
	node := describe(t, config.Config{RawExec: true})
	for name, want := range map[string]string{
		"kernel.version": sh(t, "uname -r"), "kernel.arch": sh(t, "uname -m"), "unique.hostname": sh(t, "uname -n"),
		"os.name": "debian", "os.version": sh(t, ". /etc/os-release; echo $VERSION_ID"),
		"cpu.numcores": sh(t, "nproc"), "cpu.arch": runtime.GOARCH, "driver.exec": "1", "driver.raw_exec": "1",
	} {
		if got := node.Attributes[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if want := sh(t, `awk '/^MemTotal/ {print int($2 / 1024)}' /proc/meminfo`); strconv.Itoa(node.MemoryMB) != want {
		t.Errorf("memory is %d MiB, want %s", node.MemoryMB, want)
	}
	if node.Name != sh(t, "uname -n") || node.CPU < 100*len(node.Cores) {
		t.Errorf("the node is %q with %d MHz", node.Name, node.CPU)
	}
}

func TestTheConfigOutranksTheMachine(t *testing.T) {
	node := describe(t, config.Config{Name: "named", CPUTotalCompute: 900, ReservedCPU: 200, MemoryTotalMB: 2})
	if node.Name != "named" || node.Attributes["cpu.usablecompute"] != "700" || node.Attributes["memory.totalbytes"] != "2097152" {
		t.Errorf("got %+v", node)
	}
	if _, offered := node.Attributes["driver.raw_exec"]; offered || node.Drivers["raw_exec"] == "" {
		t.Errorf("raw_exec is on offer: %+v", node)
	}
}

func TestAddress(t *testing.T) {
	check := func(link, want string) {
		t.Helper()
		if got := describe(t, config.Config{NetworkInterface: link}).IP; got != want {
			t.Errorf("with interface %q the address is %s, want %s", link, got, want)
		}
	}
	sh(t, "ip link add near type veth peer name far; ip link set near up; ip link set far up; ip address add 192.0.2.7/24 dev near")
	t.Cleanup(func() { sh(t, "ip link delete near") })
	check("", "127.0.0.1")
	check("near", "192.0.2.7")
	sh(t, "ip route add default dev near")
	check("", "192.0.2.7")
	check("lo", "127.0.0.1")
	// far has at most a link-local address.
	for _, link := range []string{"far", "absent"} {
		if _, err := Node("id", config.Config{NetworkInterface: link}); err == nil || !strings.Contains(err.Error(), "client.network_interface") {
			t.Errorf("interface %q gives %v", link, err)
		}
	}
}
