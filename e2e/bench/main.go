// Command bench measures holdfast on test nodes, prints each figure beside its target,
// and exits 1 if one is missed. docs/performance.md describes the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"holdfast/e2e/innode"
)

const (
	nodeDeb       = "/root/holdfast.deb"
	roundPatience = 10 * time.Minute
)

type settings struct {
	deb           string
	tasks, rounds int
	idle          time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.deb, "deb", "", "the `package` to measure")
	flag.IntVar(&s.tasks, "tasks", targetTasks, "the `number` of tasks in the job")
	flag.IntVar(&s.rounds, "rounds", 5, "the `number` of rounds, each on a new node")
	flag.DurationVar(&s.idle, "idle", 30*time.Second, "how long each round watches the idle node")
	flag.Parse()

	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	run := runRounds
	if innode.Inside() {
		run = runRoundHere
	}
	if err := run(ctx, s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runRounds(ctx context.Context, s settings) error {
	if s.deb == "" {
		return errors.New("-deb is missing; make bench sets it")
	}
	if s.tasks < 1 || s.rounds < 1 || s.idle <= 0 {
		return errors.New("-tasks, -rounds and -idle must be above zero")
	}
	rounds := make([]round, s.rounds)
	for i := range rounds {
		fmt.Fprintf(os.Stderr, "Round %d of %d\n", i+1, s.rounds)
		var err error
		if rounds[i], err = runRoundInNode(ctx, s); err != nil {
			return err
		}
	}
	fmt.Printf("\nTasks: %d. Rounds: %d. Node: Debian %s in a container.\n\n", s.tasks, s.rounds, innode.Suite())
	return report(os.Stdout, rounds, s.tasks)
}

// runRoundInNode has a copy of this program do the measuring, so that no figure includes the way into the node.
func runRoundInNode(ctx context.Context, s settings) (figures round, err error) {
	node, err := innode.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if err := node.CopyIn(ctx, s.deb, nodeDeb); err != nil {
		return nil, err
	}
	result, err := node.Run(ctx, innode.Self, "-deb", nodeDeb, "-tasks", strconv.Itoa(s.tasks), "-idle", s.idle.String())
	if err != nil {
		return nil, err
	} else if result.Code != 0 {
		return nil, fmt.Errorf("the round failed: %s", result.Stderr)
	}
	err = json.Unmarshal([]byte(result.Stdout), &figures)
	return figures, err
}

func runRoundHere(ctx context.Context, s settings) error {
	ctx, cancel := context.WithTimeout(ctx, roundPatience)
	defer cancel()
	figures, err := measure(ctx, holdfast{deb: s.deb}, s.tasks, s.idle)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
