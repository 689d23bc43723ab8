package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"holdfast/cgroup"
	"holdfast/internal/paths"
)

// How long the whole story may take, and then the clean-up.
const patience = 2 * time.Minute

// stage is the demo's own instance of holdfast.
type stage struct {
	instance paths.Instance
	program  string
	dir      string
	agent    *agent // nil while none runs
}

// checkSystemd says why the caller has no systemd that holdfast can use.
func checkSystemd() error {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return errors.New("this machine does not run systemd")
	}
	if cgroup.CheckUnified() != nil {
		return errors.New("this machine does not run on cgroup v2")
	}
	if os.Geteuid() != 0 {
		dir := os.Getenv("XDG_RUNTIME_DIR")
		if dir == "" || unix.Access(filepath.Join(dir, "systemd", "private"), unix.W_OK) != nil {
			return errors.New("your user's systemd is not running")
		}
	}
	return nil
}

func runHere(ctx context.Context, programs, examples string) error {
	if err := checkSystemd(); err != nil {
		return err
	}
	s, err := newStage(programs)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err = s.tellStory(ctx, examples); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errors.Join(err, s.dismantle())
}

func newStage(programs string) (*stage, error) {
	instance, err := paths.ForCaller("demo_" + strings.ToLower(rand.Text()[:6]))
	if err != nil {
		return nil, err
	}
	program, err := filepath.Abs(filepath.Join(programs, "holdfast"))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", instance.Name+"-")
	if err != nil {
		return nil, err
	}
	// Tasks of other users pass through it.
	if err := os.Chmod(dir, 0o711); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &stage{instance: instance, program: program, dir: dir}, nil
}

func (s *stage) dataDir() string { return filepath.Join(s.dir, "data") }

func (s *stage) address() string { return "HOLDFAST_ADDR=unix://" + s.instance.Socket() }

func (s *stage) systemctl(args ...string) []string {
	if s.instance.User {
		return append([]string{"systemctl", "--user"}, args...)
	}
	return append([]string{"systemctl"}, args...)
}

// dismantle removes whatever exists of the instance, wherever the story broke off.
func (s *stage) dismantle() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	say("Clean up.")
	if s.agent != nil {
		s.killAgent()
	}
	// The slice takes its scopes along. The keeper is a pattern, since it may never have been made.
	if err := s.show(ctx, s.systemctl("stop", s.instance.Slice(), s.instance.Name+"-keeper.*")...); err != nil {
		return fmt.Errorf("cannot clean up, so %s stays: %w", s.dir, err)
	}
	_ = unix.Unmount(s.instance.SecretsDir(), unix.MNT_DETACH) // a user's instance has no mount
	return s.show(ctx, "rm", "-rf", s.dir, s.instance.RuntimeDir(), s.instance.KeeperDir())
}

// command makes a command that Ctrl-C at the terminal does not reach.
func (s *stage) command(ctx context.Context, argv ...string) *exec.Cmd {
	program := argv[0]
	if program == "holdfast" {
		program = s.program
	}
	cmd := exec.CommandContext(ctx, program, argv[1:]...)
	cmd.Env = append(os.Environ(), s.address(), "HOLDFAST_NAMESPACE=default", "SYSTEMD_PAGER=")
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	return cmd
}
