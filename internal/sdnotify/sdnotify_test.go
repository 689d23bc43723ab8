package sdnotify

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	if os.Getenv("SDNOTIFY_TEST_CHILD") == "" {
		m.Run()
		return
	}
	first := Inherited()
	flags, _ := unix.FcntlInt(3, unix.F_GETFD, 0) // -1 shows in the output
	fmt.Print(first, Inherited(), " close on exec: ", flags)
}

func listen(t *testing.T, address string) *net.UnixConn {
	t.Helper()
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: address})
	must(t, err)
	t.Cleanup(func() { _ = manager.Close() })
	must(t, manager.SetDeadline(time.Now().Add(time.Minute)))
	t.Setenv("NOTIFY_SOCKET", address)
	return manager
}

func expect(t *testing.T, manager *net.UnixConn, want string) (fds []int) {
	t.Helper()
	text, control := make([]byte, 256), make([]byte, 256)
	n, controlBytes, _, _, err := manager.ReadMsgUnix(text, control)
	must(t, err)
	if string(text[:n]) != want {
		t.Errorf("got %q, want %q", text[:n], want)
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	must(t, err)
	if len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
		must(t, err)
	}
	return fds
}

func TestSend(t *testing.T) {
	for _, address := range []string{filepath.Join(t.TempDir(), "notify"), "@sdnotify-test-" + rand.Text()} {
		manager := listen(t, address)
		must(t, Send("READY=1"))
		expect(t, manager, "READY=1")
		must(t, manager.Close())
		if Send("READY=1") == nil {
			t.Errorf("no error with nobody at %s", address)
		}
	}
	t.Setenv("NOTIFY_SOCKET", "")
	must(t, Send("READY=1"))
}

func TestStorePassesTheDescriptorItself(t *testing.T) {
	manager := listen(t, filepath.Join(t.TempDir(), "notify"))
	file, err := os.Open(t.TempDir())
	must(t, err)
	defer file.Close()
	must(t, Store("run", int(file.Fd())))
	fds := expect(t, manager, "FDSTORE=1\nFDPOLL=0\nFDNAME=run")
	if len(fds) != 1 {
		t.Fatalf("got descriptors %v", fds)
	}
	defer unix.Close(fds[0])
	if target, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fds[0])); err != nil || target != file.Name() {
		t.Errorf("the descriptor is of %q, %v", target, err)
	}
	must(t, Discard("run"))
	expect(t, manager, "FDSTOREREMOVE=1\nFDNAME=run")
}

func TestInherited(t *testing.T) {
	file, err := os.Open(os.DevNull)
	must(t, err)
	defer file.Close()
	for variables, want := range map[string]string{
		"LISTEN_PID=$$ LISTEN_FDS=3 LISTEN_FDNAMES=a:b:a": "map[a:[3 5] b:[4]] map[] close on exec: 1",
		"LISTEN_PID=0 LISTEN_FDS=3 LISTEN_FDNAMES=a:b:a":  "map[] map[] close on exec: 0",
		"LISTEN_PID=$$ LISTEN_FDS=3 LISTEN_FDNAMES=a":     "map[] map[] close on exec: 0",
	} {
		child := exec.Command("sh", "-c", "exec env SDNOTIFY_TEST_CHILD=1 "+variables+` "$0"`, os.Args[0])
		child.ExtraFiles = []*os.File{file, file, file}
		if got, err := child.Output(); err != nil || string(got) != want {
			t.Errorf("with %s got %q, %v; want %q", variables, got, err, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
