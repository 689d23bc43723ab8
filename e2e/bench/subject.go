package main

import "context"

// subject is a program that runs tasks. It gives orders and takes no measurements.
type subject interface {
	// install returns once the subject takes jobs.
	install(ctx context.Context) error
	// prepare does what precedes a submission, such as writing a job file.
	prepare(j job) error
	// submit and stop need not wait for the tasks.
	submit(ctx context.Context, j job) error
	stop(ctx context.Context, j job) error
	// settle returns once the subject has no more work to do on a job whose tasks all run.
	settle(ctx context.Context, j job) error
	// restart returns once the old agent can no longer act.
	restart(ctx context.Context) error
	// poke sends SIGUSR1 to the task that gave this ID in its notes.
	poke(ctx context.Context, id string) error
	// list runs the command that shows the tasks.
	list(ctx context.Context) error
	// processes returns the PIDs of the subject's own processes, by part.
	processes(ctx context.Context) (map[string][]int, error)
}

// job is count copies of a bash script.
type job struct {
	name   string
	count  int
	script string
}
