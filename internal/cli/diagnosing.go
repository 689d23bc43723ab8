package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"holdfast/internal/agent"
	"holdfast/internal/cli/client"
)

// diagnosisPatience is short because these commands are for when the agent may not answer.
const diagnosisPatience = 3 * time.Second

// diagnosing adapts a command that asks the agent, and has other means if that is down.
func (p *program) diagnosing(run action) cli.ActionFunc {
	return p.local(func(ctx context.Context, in *invocation) error {
		if own, ok := agent.Dormant(); ok && in.flags.String("address") == "" {
			if err := in.flags.Set("address", "unix://"+own.Instance.Socket()); err != nil {
				return err
			}
		}
		if err := in.connect(); err != nil {
			return err
		}
		return run(ctx, in)
	})
}

// localInstance is the instance on this machine that the address leads to.
func (in *invocation) localInstance() (agent.Local, error) {
	address := in.agent.Address()
	if address.Socket == "" {
		return agent.Local{}, fmt.Errorf("%s is not a socket on this machine; run this on the node itself", address)
	}
	return agent.At(address.Socket)
}

func (in *invocation) impatientAgent() *client.Client {
	return in.agent.WithPatience(min(diagnosisPatience, in.patience))
}
