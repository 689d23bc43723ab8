package cli

import "github.com/urfave/cli/v2"

func (p *program) whyCommand() *cli.Command { return &cli.Command{Name: "why"} }
