package cli

import "github.com/urfave/cli/v2"

func (p *program) configValidateCommand() *cli.Command { return &cli.Command{Name: "validate"} }
