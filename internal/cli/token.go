package cli

import "github.com/urfave/cli/v2"

func (p *program) tokenCreateCommand() *cli.Command { return &cli.Command{Name: "create"} }

func (p *program) tokenListCommand() *cli.Command { return &cli.Command{Name: "list"} }

func (p *program) tokenRevokeCommand() *cli.Command { return &cli.Command{Name: "revoke"} }
