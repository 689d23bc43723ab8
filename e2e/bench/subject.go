package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// subject is a program that runs tasks. It gives orders and takes no measurements.
type subject interface {
	// install returns once the subject takes jobs.
	install(ctx context.Context) error
	// submit and stop need not wait for the tasks.
	submit(ctx context.Context, j job) error
	stop(ctx context.Context, j job) error
	// settle returns once the subject has no more work to do on a job whose tasks all run.
	settle(ctx context.Context, j job) error
	// restart returns once the old agent can no longer act.
	restart(ctx context.Context) error
	// poke sends SIGUSR1 to the task that gave this ID in its notes.
	poke(ctx context.Context, id string) error
	// list runs the command that shows a job's tasks, or returns errors.ErrUnsupported.
	list(ctx context.Context, j job) error
	// processes returns the PIDs of the subject's own processes, by part.
	processes(ctx context.Context) (map[string][]int, error)
}

// job is count copies of a bash script.
type job struct {
	name   string
	count  int
	script string
}

func command(ctx context.Context, argv ...string) error {
	if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, output)
	}
	return nil
}
