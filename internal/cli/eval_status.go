package cli

import "github.com/urfave/cli/v2"

func (p *program) evalListCommand() *cli.Command { return &cli.Command{Name: "list"} }

func (p *program) evalStatusCommand() *cli.Command { return &cli.Command{Name: "status"} }
