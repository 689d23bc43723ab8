// Command chaos runs holdfast on test nodes under faults, and has package promises judge what happens.
// It exits 1 on a violation. docs/promises.md describes the campaigns.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"holdfast/e2e/innode"
)

type settings struct {
	deb, witness, programs string
	seed                   uint64
	kills, nodes           int
	limit                  time.Duration
	// steps runs the crashes at named steps, in place of the random faults.
	steps bool
	// planted is the promise that the programs were built to break, or 0.
	planted int
	// dense has every kind of fault happen within a few dozen kills.
	dense bool
}

func main() {
	if innode.Inside() {
		exit(driveNode(os.Args[1]))
	}
	var s settings
	flag.StringVar(&s.deb, "deb", "", "the `package` to test")
	flag.StringVar(&s.witness, "witness", "", "the witness `program`")
	flag.StringVar(&s.programs, "programs", "", "a `folder` of programs to use in place of the package's")
	flag.Uint64Var(&s.seed, "seed", uint64(time.Now().Unix()), "the `seed` of the first node's choices; the timing is the machine's")
	flag.IntVar(&s.kills, "kills", 10000, "the `number` of times to kill the agent")
	flag.IntVar(&s.nodes, "nodes", 2, "the `number` of nodes at a time")
	flag.DurationVar(&s.limit, "limit", 0, "end after this long, with fewer kills")
	flag.BoolVar(&s.steps, "steps", false, "crash at each named step, with programs built with -tags crashpoints")
	flag.IntVar(&s.planted, "planted", 0, "succeed only if this `promise` is found broken")
	overlays := flag.String("plant", "", "only write to this `folder` an overlay with the planted bugs")
	flag.Parse()
	if *overlays != "" {
		exit(plant(*overlays))
	}
	s.dense = s.planted != 0
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	_, err := campaign(ctx, s, os.Stdout)
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
