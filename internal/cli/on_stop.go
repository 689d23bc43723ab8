package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

const (
	onStopKeep  = "keep"
	onStopDrain = "drain"
	onStopStop  = "stop"
)

func (p *program) onStopCommand() *cli.Command {
	return &cli.Command{
		Name:  "on-stop",
		Usage: "Show or choose what `systemctl stop` does to the tasks",
		Description: "Given a choice, it writes a drop-in with the KillMode for it and reloads systemd. Nothing restarts.\n" +
			"It exits 1 if another drop-in or drain_on_shutdown overrides the choice. It needs no agent.",
		ArgsUsage: "[keep|drain|stop]",
		Flags:     agentFlags(templateFlag()),
		Action:    p.diagnosing(onStop),
	}
}

func onStop(ctx context.Context, in *invocation) error {
	if len(in.args) > 0 && !slices.Contains([]string{onStopKeep, onStopDrain, onStopStop}, in.args[0]) {
		return in.misuse("%q is none of keep, drain and stop", in.args[0])
	}
	local, err := in.localInstance()
	var answer wire.OnStop
	failure := "cannot tell what a stop would do"
	switch {
	case err != nil:
	case len(in.args) == 0:
		answer, err = local.OnStop(ctx)
	default:
		failure = "cannot make a stop " + in.args[0] + " the tasks"
		answer, err = local.SetOnStop(ctx, in.args[0])
	}
	if err != nil {
		return fmt.Errorf("%s: %w", failure, err)
	}
	in.warn(answer.Warnings...)
	if err := in.show(answer, func() { printOnStop(in, answer, local.Instance.Systemctl()) }); err != nil {
		return err
	}
	switch {
	case len(in.args) == 0 || answer.Action == in.args[0]:
		return nil
	case answer.KillModeFrom != answer.DropIn:
		return fmt.Errorf("%s: %s overrides %s with KillMode=%s; remove that line, and run this again",
			failure, cmp.Or(answer.KillModeFrom, "systemd"), answer.DropIn, answer.KillMode)
	default:
		return fmt.Errorf("%s: the config's drain_on_shutdown block makes it a drain; remove the block from %s, and run: %s reload %s",
			failure, local.Instance.ConfigDir(), local.Instance.Systemctl(), local.Instance.Name)
	}
}

func printOnStop(in *invocation, answer wire.OnStop, systemctl string) {
	if answer.Changed {
		in.out.Linef("Wrote %s, and reloaded systemd.", answer.DropIn)
	}
	tasks, command := english.Plural(answer.Tasks, "task", ""), fmt.Sprintf("`%s stop %s`", systemctl, answer.Unit)
	switch {
	case !answer.Active:
		in.out.Linef("The unit is not running, so %s would do nothing to %s. Once it runs:", command, tasks)
	case answer.Action == onStopKeep:
		in.out.Linef("%s would leave %s running.", command, tasks)
	default:
		in.out.Linef("%s would %s %s. Unfinished work comes back when the agent starts.", command, answer.Action, tasks)
	}
	var fields render.Fields
	fields.Add("On Stop", answer.Action)
	fields.Add("KillMode", qualified(answer.KillMode, cmp.Or(answer.KillModeFrom, "systemd's default")))
	if answer.DrainOnShutdown {
		fields.Add("Config", "drain_on_shutdown, which turns keep into drain")
	}
	if answer.Action == onStopDrain {
		fields.Add("Batch Work Gets", render.Span(answer.BatchGrace))
	}
	if answer.IgnoreSystemJobs {
		fields.Add("System Jobs", "keep running")
	}
	fields.Add("On Restart", onStopKeep)
	fields.Add("On Host Shutdown", answer.AtShutdown)
	in.out.Fields(fields)
}
