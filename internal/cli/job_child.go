package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
)

const childHelp = "It prints the child's ID, and exits as `holdfast job run` does once the child's tasks have started.\n" +
	"With -wait it exits as `holdfast job wait` does."

func waitFlag() cli.Flag {
	return &cli.BoolFlag{Name: "wait", Usage: "Wait for the child to end, and exit with its result"}
}

// childResult is the JSON of `job dispatch` and `job periodic force` without -wait.
type childResult struct {
	ID, Namespace, ParentID string
	Result                  runState
	Reasons                 []string
}

// launchChild has launch make a child of the job that the first argument names, and follows the child.
func (in *invocation) launchChild(ctx context.Context, verb, label string, launch func(context.Context, object) (string, error)) error {
	if err := in.exclusive("detach", "wait"); err != nil {
		return err
	}
	ctx, cancel := in.withTimeout(ctx)
	defer cancel()
	parent, err := in.find(ctx, in.args[0], kindParent)
	if err != nil {
		return err
	}
	id, err := launch(ctx, parent)
	if err != nil {
		return fmt.Errorf("cannot %s job %q: %w", verb, parent.id, whyEnded(err))
	}
	in.progress().Fields(render.Fields{{Name: label, Value: id}})

	m := in.newMonitor("run", object{kind: kindJob, id: id, namespace: parent.namespace})
	end := verdict{state: runRegistered}
	if !in.flags.Bool("detach") {
		switch err = m.readSpec(ctx); {
		case err != nil:
		case in.flags.Bool("wait"):
			return m.awaitResult(ctx)
		default:
			end, err = m.wait(ctx, runView.judge)
		}
	}
	return cmp.Or(m.conclude(end, err), in.show(childResult{id, parent.namespace, parent.id, end.state, orEmpty(end.reasons)}, func() {}))
}
