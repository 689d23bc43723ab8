package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"holdfast/internal/version"
)

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "Print this program's version",
		Flags: outputFlags(),
		Action: p.local(func(_ context.Context, in *invocation) error {
			return in.show(struct{ Version string }{version.Number}, func() { in.out.Linef("holdfast %s", version.Number) })
		}),
	}
}
