package cli

import "github.com/urfave/cli/v2"

func (p *program) allocFSCommand() *cli.Command { return &cli.Command{Name: "fs"} }
