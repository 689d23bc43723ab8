package cli

import "github.com/urfave/cli/v2"

func (p *program) debugCommand() *cli.Command { return &cli.Command{Name: "debug"} }
