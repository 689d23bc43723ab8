package cli

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"
)

func (p *program) nodeEligibilityCommand() *cli.Command {
	return &cli.Command{
		Name:        "eligibility",
		Usage:       "Let a node take new work, or bar it from that",
		Description: "What runs on the node is left alone; `holdfast node drain` takes it off.",
		ArgsUsage:   "[NODE]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "enable", Usage: "Make the node eligible, which also resumes the work that a drain interrupted"},
			&cli.BoolFlag{Name: "disable", Usage: "Make the node ineligible"},
			selfFlag(),
		),
		Action: p.connected(nodeEligibility),
	}
}

func nodeEligibility(ctx context.Context, in *invocation) error {
	if in.flags.Bool("enable") == in.flags.Bool("disable") {
		return in.misuse("give either -enable or -disable")
	}
	found, err := in.chooseNode(ctx)
	if err != nil {
		return err
	}
	request := api.NodeUpdateEligibilityRequest{NodeID: found.id, Eligibility: api.NodeSchedulingIneligible}
	if in.flags.Bool("enable") {
		request.Eligibility = api.NodeSchedulingEligible
	}
	if err := in.agent.Put(ctx, nodeRoute(found.id, "/eligibility"), request, nil); err != nil {
		return fmt.Errorf("cannot make node %s %s: %w", in.id(found.id), request.Eligibility, err)
	}
	node, err := in.readNode(ctx, found.id)
	if err != nil {
		return err
	}
	return in.show(node, func() { in.out.Linef("Node %s is %s.", in.nodeName(node), node.SchedulingEligibility) })
}
