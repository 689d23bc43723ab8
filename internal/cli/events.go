package cli

import "github.com/urfave/cli/v2"

func (p *program) eventsCommand() *cli.Command { return &cli.Command{Name: "events"} }
