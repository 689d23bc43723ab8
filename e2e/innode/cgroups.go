package innode

import (
	"bufio"
	"crypto/rand"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

const cgroupMount = "/sys/fs/cgroup"

// Cgroup makes a cgroup in the node that runs the test, and returns its path as systemd would give it.
func Cgroup(t *testing.T) string {
	t.Helper()
	if !Inside() {
		t.Fatal("this test makes cgroups, so its package needs innode.Main")
	}
	path := "/test-" + rand.Text()
	if err := os.Mkdir(cgroupMount+path, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// Spawn starts a shell script in a cgroup, and returns once it has printed a line.
func Spawn(t *testing.T, cgroupPath, script string) *exec.Cmd {
	t.Helper()
	dir, err := os.Open(cgroupMount + cgroupPath)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	cmd := exec.Command("sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { // the test may have done both
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("%q printed no line: %v", script, err)
	}
	return cmd
}
