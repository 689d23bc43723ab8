package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// mostCheckOutput is how many characters of a check's output are shown without -verbose.
const mostCheckOutput = 80

func (p *program) allocChecksCommand() *cli.Command {
	return &cli.Command{
		Name:      "checks",
		Usage:     "Show the latest result of each of an allocation's checks",
		ArgsUsage: "ALLOC",
		Flags:     agentFlags(templateFlag()),
		Action:    p.connected(allocChecks),
	}
}

func allocChecks(ctx context.Context, in *invocation) error {
	alloc, _, err := in.findAllocAndTask(ctx)
	if err != nil {
		return err
	}
	checks, err := in.readChecks(ctx, alloc)
	if err != nil {
		return err
	}
	return in.show(checks, func() {
		if len(checks) == 0 {
			in.notes.Linef("Allocation %s has no checks that run.", in.id(alloc.ID))
			return
		}
		in.printChecks(checks)
	})
}

func (in *invocation) readChecks(ctx context.Context, alloc *wire.Allocation) (api.AllocCheckStatuses, error) {
	checks := api.AllocCheckStatuses{}
	if _, err := in.agent.Get(ctx, allocOrderRoute(alloc.ID, alloc.Namespace, "checks"), &checks); err != nil {
		return nil, fmt.Errorf("cannot read the checks of allocation %s: %w", in.id(alloc.ID), err)
	}
	return checks, nil
}

func (in *invocation) printChecks(checks api.AllocCheckStatuses) {
	now := time.Now()
	var rows [][]string
	for _, check := range slices.SortedFunc(maps.Values(checks), func(a, b api.AllocCheckStatus) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Check, b.Check), cmp.Compare(a.ID, b.ID))
	}) {
		output := []rune(strings.TrimSpace(check.Output))
		if !in.verbose() {
			if output = []rune(strings.ReplaceAll(string(output), "\n", "; ")); len(output) > mostCheckOutput {
				output = append(output[:mostCheckOutput], '…')
			}
		}
		var at time.Time
		if check.Timestamp != 0 {
			at = time.Unix(check.Timestamp, 0)
		}
		rows = append(rows, []string{
			check.Service, check.Check, check.Task, qualified(check.Status, unlessZero(check.StatusCode)), render.Relative(at, now), string(output),
		})
	}
	in.out.Table([]string{"Service", "Check", "Task", "Status", "Checked", "Output"}, rows)
}
