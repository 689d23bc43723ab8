package cli

import "github.com/urfave/cli/v2"

func (p *program) doctorCommand() *cli.Command { return &cli.Command{Name: "doctor"} }
