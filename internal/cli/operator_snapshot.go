package cli

import "github.com/urfave/cli/v2"

func (p *program) snapshotSaveCommand() *cli.Command { return &cli.Command{Name: "save"} }

func (p *program) snapshotRestoreCommand() *cli.Command { return &cli.Command{Name: "restore"} }
