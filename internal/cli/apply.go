package cli

import "github.com/urfave/cli/v2"

func (p *program) applyCommand() *cli.Command { return &cli.Command{Name: "apply"} }
