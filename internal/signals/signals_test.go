package signals

import (
	"syscall"
	"testing"
)

func TestParse(t *testing.T) {
	for name, want := range map[string]syscall.Signal{
		"SIGTERM": syscall.SIGTERM, "term": syscall.SIGTERM, "SigUsr1": syscall.SIGUSR1, "IOT": syscall.SIGABRT,
	} {
		if got, err := Parse(name); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", name, got, err, want)
		}
	}
	for _, name := range []string{"", "SIG", "15", "SIGSIGTERM", "SIGTREM"} {
		if got, err := Parse(name); err == nil {
			t.Errorf("Parse(%q) = %v; want an error", name, got)
		}
	}
}

func TestName(t *testing.T) {
	for sig, want := range map[syscall.Signal]string{syscall.SIGKILL: "SIGKILL", 40: "signal 40"} {
		if got := Name(sig); got != want {
			t.Errorf("Name(%d) = %q; want %q", sig, got, want)
		}
	}
}
