package cli

import "github.com/urfave/cli/v2"

func (p *program) topCommand() *cli.Command { return &cli.Command{Name: "top"} }
