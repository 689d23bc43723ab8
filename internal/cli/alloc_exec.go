package cli

import "github.com/urfave/cli/v2"

func (p *program) allocExecCommand() *cli.Command { return &cli.Command{Name: "exec"} }
