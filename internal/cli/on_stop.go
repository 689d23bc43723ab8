package cli

import "github.com/urfave/cli/v2"

func (p *program) onStopCommand() *cli.Command { return &cli.Command{Name: "on-stop"} }
