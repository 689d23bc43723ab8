// Command bench measures holdfast, Nomad and the floor on test nodes, prints the figures and their ratios,
// and exits 1 if a target is missed. docs/performance.md describes the method.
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
	nodeNomad     = "/usr/local/bin/nomad"
	roundPatience = 15 * time.Minute
)

type settings struct {
	deb, nomad                       string
	rounds, nomadRounds, largeRounds int
	idle                             time.Duration
	// only is the one series that a copy of this program measures inside a node.
	only series
}

// series is the rounds of one subject at one size.
type series struct {
	subject string
	tasks   int
}

var (
	ours, oursLarge    = series{"holdfast", targetTasks}, series{"holdfast", largeTasks}
	floors, floorLarge = series{"floor", targetTasks}, series{"floor", largeTasks}
	nomads             = series{"Nomad", targetTasks}
)

func main() {
	s := settings{nomad: os.Getenv("HOLDFAST_NOMAD")}
	flag.StringVar(&s.deb, "deb", "", "the `package` to measure")
	flag.IntVar(&s.rounds, "rounds", 5, "the `number` of rounds of holdfast and of the floor, each on a new node")
	flag.IntVar(&s.nomadRounds, "nomad-rounds", 3, "the `number` of rounds of Nomad, which needs 11 GiB of memory")
	flag.IntVar(&s.largeRounds, "large-rounds", 3, "the `number` of rounds with 2,000 tasks")
	flag.DurationVar(&s.idle, "idle", 30*time.Second, "how long each round watches the idle node")
	flag.StringVar(&s.only.subject, "subject", "", "used inside the node")
	flag.IntVar(&s.only.tasks, "tasks", 0, "used inside the node")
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
	switch {
	case s.deb == "":
		return errors.New("-deb is missing; make bench sets it")
	case s.rounds < 1 || s.idle <= 0:
		return errors.New("-rounds and -idle must be above zero")
	case s.nomad == "" && s.nomadRounds > 0:
		return errors.New("there is no Nomad 1.11.3 to compare with; put it on PATH, or pass -nomad-rounds 0")
	}
	wanted := map[series]int{ours: s.rounds, floors: s.rounds, nomads: s.nomadRounds, oursLarge: s.largeRounds, floorLarge: s.largeRounds}
	all := results{}
	// In turns, so that a machine that slows down does so for all.
	for i := range max(s.rounds, s.nomadRounds, s.largeRounds) {
		for _, one := range columns {
			if i >= wanted[one] {
				continue
			}
			fmt.Fprintf(os.Stderr, "%s, round %d of %d\n", one, i+1, wanted[one])
			figures, err := runRoundInNode(ctx, s, one)
			if err != nil {
				return err
			}
			all[one] = append(all[one], figures)
		}
	}
	fmt.Printf("\nNode: Debian %s in a container. Medians, with the range of the rounds.\n\n", innode.Suite())
	return report(os.Stdout, all)
}

// runRoundInNode has a copy of this program do the measuring, so that no figure includes the way into the node.
func runRoundInNode(ctx context.Context, s settings, one series) (figures round, err error) {
	node, err := innode.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	from, to := s.deb, nodeDeb
	if one == nomads {
		from, to = s.nomad, nodeNomad
	}
	if err := node.CopyIn(ctx, from, to); err != nil {
		return nil, err
	}
	result, err := node.Run(ctx, innode.Self, "-subject", one.subject, "-tasks", strconv.Itoa(one.tasks), "-idle", s.idle.String())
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
	subjects := map[string]subject{ours.subject: newHoldfast(), nomads.subject: newNomad(), floors.subject: newFloor()}
	figures, err := measure(ctx, subjects[s.only.subject], s.only, s.idle)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
