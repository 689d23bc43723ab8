// Command demo runs an example job, kills the agent, and shows that the task is the same process
// after the next agent has reattached. It uses names of its own and leaves nothing behind.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	programs := flag.String("programs", "", "the `folder` with holdfast and its keeper")
	examples := flag.String("examples", "examples", "the `folder` with the example jobs")
	probe := flag.Bool("probe", false, "only say, by the exit code, whether this machine's systemd can run the demo")
	inNode := flag.Bool("node", false, "run in a test node, not on this machine's systemd")
	flag.Parse()

	// A closed terminal or pipe must not skip the clean-up, and neither must a second Ctrl-C.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var err error
	switch {
	case *probe:
		if err := checkSystemd(); err != nil {
			fmt.Printf("The demo will run in a test node, since %v.\n", err)
			os.Exit(1)
		}
	case *programs == "":
		err = errors.New("-programs is missing; make demo sets it")
	case *inNode:
		err = runInNode(ctx, *programs, *examples)
	default:
		err = runHere(ctx, *programs, *examples)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
