package listeners

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"holdfast/e2e/innode"
)

// In a node, no other program takes a port that a test has just freed.
func TestMain(m *testing.M) { innode.Main(m) }

func listen(t *testing.T, ip string) (net.Listener, int) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func TestBusy(t *testing.T) {
	for listening, want := range map[string]bool{"127.0.0.2": true, "127.0.0.1": true, "": true, "127.0.0.3": false} {
		_, port := listen(t, listening)
		if got := Busy("127.0.0.2", port); got != want {
			t.Errorf("with a listener at %q, got %v", listening, got)
		}
	}
}

func TestALingeringConnectionHoldsNoPort(t *testing.T) {
	listener, port := listen(t, "127.0.0.1")
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err := listener.Accept()
	must(t, err)
	must(t, server.Close()) // the side that closes first lingers
	_, err = io.ReadAll(client)
	must(t, err)
	must(t, client.Close())
	must(t, listener.Close())
	if holder := Holder(port); Busy("127.0.0.1", port) || holder != "another program" {
		t.Errorf("the port is held, by %s", holder)
	}
}

func TestHolderNamesTheProcess(t *testing.T) {
	want := fmt.Sprintf(`"innode-self" (PID %d)`, os.Getpid())
	for _, ip := range []string{"127.0.0.1", ""} {
		if _, port := listen(t, ip); Holder(port) != want {
			t.Errorf("at %q, got %s, want %s", ip, Holder(port), want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
