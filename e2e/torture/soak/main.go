// Command soak makes many short batch runs under one agent. It fails unless each happens exactly once,
// and all that the agent, the keeper and PID 1 hold levels off.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"holdfast/e2e/torture/site"
)

const (
	guestProgram = "/usr/local/bin/soak"
	guestOutput  = "/dev/shm/soak.out"
	// The journal is not what is measured, and on a disk it costs more than a run.
	setup = `printf '[Journal]\nStorage=volatile\nRuntimeMaxUse=32M\n' >/etc/systemd/journald.conf.d/zz-soak.conf
systemctl restart systemd-journald`
)

func main() {
	runs := flag.Int("runs", 100_000, "how many runs to make")
	limit := flag.Duration("for", 24*time.Hour, "judge after this long, with however many runs there were")
	inside := flag.Bool("inside", false, "be the half that runs on the node")
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	half := host
	if *inside {
		half = soak
	}
	err := half(ctx, *runs, *limit)
	if cancel(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

// host runs this program on a new node, and passes on what it prints.
func host(ctx context.Context, runs int, limit time.Duration) (err error) {
	m, err := site.Start(ctx, false, setup)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if err := m.CopyIn(ctx, "/proc/self/exe", guestProgram); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		result, err := m.Run(ctx, "sh", "-c", `"$@" >`+guestOutput+` 2>&1`, "sh", guestProgram, "-inside", "-runs", strconv.Itoa(runs), "-for", limit.String())
		if err == nil && result.Code != 0 {
			err = errors.New("the soak failed, as said above")
		}
		ended <- err
	}()
	for shown, over := 0, false; !over; {
		select {
		case err = <-ended:
			over = true
		case <-time.After(15 * time.Second):
		}
		news, _ := m.Run(ctx, "tail", "-c", "+"+strconv.Itoa(shown+1), guestOutput) // the next look makes up for it
		shown += len(news.Stdout)
		fmt.Print(news.Stdout)
	}
	return err
}
