package hoststats

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
)

func TestFiguresFromProc(t *testing.T) {
	got := cpus("cpu  0 0 0 0 0 0 0 0\ncpu0 10 0 10 10 0 0 0 0 0 0\nintr 5\n", "cpu  9 9 9 9 9 9 9 9\ncpu0 18 2 13 14 1 1 1 0 7 0\ncpu1 1 1 1 1 1 1 1 1\nintr 6\n")
	if diff := cmp.Diff([]*api.HostCPUStats{{CPU: "cpu0", User: 50, System: 25, Idle: 25}}, got); diff != "" {
		t.Error(diff)
	}
	want := &api.HostMemoryStats{Total: 8 << 10, Available: 5 << 10, Used: 3 << 10, Free: 1 << 10}
	if diff := cmp.Diff(want, memory("MemTotal:   8 kB\nMemFree:    1 kB\nMemAvailable: 5 kB\n")); diff != "" {
		t.Error(diff)
	}
}
