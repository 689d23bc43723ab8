package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaceFlags maps each namespace that a command enters to nsenter's flag.
// The PID namespace is entered before nsenter starts.
var namespaceFlags = map[string]string{
	"cgroup": "--cgroup", "ipc": "--ipc", "mnt": "--mount", "net": "--net", "uts": "--uts", "pid": "",
}

var (
	nestedInitStatus = regexp.MustCompile(`(?s)^Name:\tsystemd\n.*\nNSpid:(\t\d+)+\t1\n`)
	stoppedStatus    = regexp.MustCompile(`\nState:\tT`)
)

// guestInit is a container's PID 1. It is held by descriptors, never by its
// number, so that nothing meant for a guest can reach the host or whichever
// process gets that number next.
type guestInit struct {
	proc       *os.File // its folder in /proc
	namespaces map[string]*os.File
}

func findInit(group cgroup) (*guestInit, error) {
	procs, err := os.ReadFile(group.path("payload/init.scope/cgroup.procs"))
	if err != nil {
		return nil, err
	}
	err = errors.New("the guest has no init")
	for pid := range strings.FieldsSeq(string(procs)) {
		var found *guestInit
		if found, err = openInit(pid, group); err == nil {
			return found, nil
		}
	}
	return nil, err
}

// openInit refuses any process but a systemd that is PID 1 in the node's
// cgroup and shares no namespace with the harness.
func openInit(pid string, group cgroup) (_ *guestInit, err error) {
	proc, err := os.Open("/proc/" + pid)
	if err != nil {
		return nil, err
	}
	g := &guestInit{proc: proc, namespaces: map[string]*os.File{}}
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	status, err := os.ReadFile(g.procPath("status"))
	if err != nil {
		return nil, err
	}
	membership, err := os.ReadFile(g.procPath("cgroup"))
	if err != nil {
		return nil, err
	}
	if !nestedInitStatus.Match(status) || !strings.Contains(string(membership), "/"+filepath.Base(string(group))+"/") {
		return nil, fmt.Errorf("process %s is not the guest's init", pid)
	}
	for name := range namespaceFlags {
		if err := g.openNamespace(name); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (g *guestInit) openNamespace(name string) error {
	file, err := os.Open(g.procPath("ns/" + name))
	if err != nil {
		return err
	}
	g.namespaces[name] = file
	theirs, err := file.Stat()
	if err != nil {
		return err
	}
	ours, err := os.Stat("/proc/self/ns/" + name)
	if err != nil {
		return err
	}
	if os.SameFile(theirs, ours) {
		return fmt.Errorf("the guest's init shares the host's %s namespace", name)
	}
	return nil
}

func (g *guestInit) procPath(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(int(g.proc.Fd())) + "/" + name
}

// command returns a command for [guestInit.start].
func (g *guestInit) command(ctx context.Context, argv []string) *exec.Cmd {
	var args []string
	for name, flag := range namespaceFlags {
		if flag != "" {
			args = append(args, fmt.Sprintf("%s=/proc/%d/fd/%d", flag, os.Getpid(), g.namespaces[name].Fd()))
		}
	}
	return exec.CommandContext(ctx, "nsenter", slices.Concat(args, []string{"--"}, argv)...)
}

// start forks straight into the guest's PID namespace. If nsenter did that,
// the command would be its child, and killing them would leave an orphan that
// holds up the guest's end until the host's init reaps it.
func (g *guestInit) start(cmd *exec.Cmd) error {
	home, err := os.Open("/proc/self/ns/pid")
	if err != nil {
		return err
	}
	defer home.Close() //nolint:errcheck // It is only a handle.

	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := os.NewSyscallError("setns", unix.Setns(int(g.namespaces["pid"].Fd()), unix.CLONE_NEWPID))
		if err == nil {
			err = cmd.Start()
		}
		// A thread that cannot come back stays locked, and ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWPID) == nil {
			runtime.UnlockOSThread()
		}
		started <- err
	}()
	return <-started
}

func (g *guestInit) signal(signal syscall.Signal) error {
	return os.NewSyscallError("pidfd_send_signal", unix.PidfdSendSignal(int(g.proc.Fd()), signal, nil, 0))
}

func (g *guestInit) isStopped() (bool, error) {
	status, err := os.ReadFile(g.procPath("status"))
	return stoppedStatus.Match(status), err
}

func (g *guestInit) close() {
	_ = g.proc.Close()
	for _, file := range g.namespaces {
		_ = file.Close()
	}
}
