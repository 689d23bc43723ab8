// Package limittest checks that a reader refuses input past its limits, and what that costs.
package limittest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdfast/internal/rlimit"
)

const (
	// With this variable set, each case runs in a process of its own, and is measured.
	measureVariable = "HOLDFAST_MEASURE_LIMITS"
	inChild         = "child"

	maxCPU    = time.Second
	maxMemory = 256 << 20
)

// Case is one input.
type Case struct {
	Name string
	// Read builds the input, and gives it to the reader.
	Read func(t *testing.T) error
	// Want is part of the refusal, or "" for an input that must be taken.
	Want string
	// Costly cases run only when they are measured.
	Costly bool
}

// Run runs the cases as subtests.
func Run(t *testing.T, cases []Case) {
	t.Helper()
	mode := os.Getenv(measureVariable)
	for _, c := range cases {
		if mode == "" && c.Costly {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			if mode != "" && mode != inChild {
				measure(t)
				return
			} else if mode == inChild {
				if err := rlimit.Confine(4*maxMemory, 5*maxCPU); err != nil {
					t.Fatal(err)
				}
			}
			if err := c.Read(t); (err == nil) != (c.Want == "") || err != nil && !strings.Contains(err.Error(), c.Want) {
				t.Errorf("got %.300s, want %q", fmt.Sprint(err), c.Want)
			}
		})
	}
}

func measure(t *testing.T) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	child.Env = append(os.Environ(), measureVariable+"="+inChild)
	output, err := child.CombinedOutput()
	if child.ProcessState == nil {
		t.Fatal(err)
	}
	cpu := child.ProcessState.UserTime() + child.ProcessState.SystemTime()
	memory := child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	t.Logf("%d ms of CPU, %d MiB: %s", cpu.Milliseconds(), memory>>20, t.Name())
	if err != nil {
		t.Errorf("%v: %.500s", err, output)
	} else if cpu > maxCPU || memory > maxMemory {
		t.Errorf("it may take %v and %d MiB", maxCPU, maxMemory>>20)
	}
}
