package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

func (p *program) tokenCreateCommand() *cli.Command {
	return &cli.Command{
		Name:  "create",
		Usage: "Make a token for the TCP port, and print its secret",
		Description: "The secret is shown only this once. Callers put it in HOLDFAST_TOKEN, NOMAD_TOKEN or the header\n" +
			"X-Nomad-Token. Whoever has a full token can run anything as root.",
		ArgsUsage: "NAME",
		Flags:     agentFlags(&cli.BoolFlag{Name: "read-only", Usage: "Let it look, but not change, nor see secrets or job environments"}),
		Action:    p.connected(tokenCreate),
	}
}

func tokenCreate(ctx context.Context, in *invocation) error {
	var token wire.Token
	if err := in.agent.Put(ctx, wire.TokensPath, wire.TokenRequest{Name: in.args[0], ReadOnly: in.flags.Bool("read-only")}, &token); err != nil {
		return fmt.Errorf("cannot create the token: %w", err)
	}
	return in.show(token, func() {
		in.notes.Linef("Token %s has %s access. Its secret is shown only this once:", token.Name, tokenAccess(token))
		in.out.Linef("%s", token.Secret)
	})
}

func tokenAccess(token wire.Token) string {
	if token.ReadOnly {
		return "read-only"
	}
	return "full"
}

func (p *program) tokenListCommand() *cli.Command {
	return &cli.Command{Name: "list", Usage: "List the tokens", Flags: agentFlags(templateFlag()), Action: p.connected(tokenList)}
}

func tokenList(ctx context.Context, in *invocation) error {
	var tokens []wire.Token
	if _, err := in.agent.Get(ctx, wire.TokensPath, &tokens); err != nil {
		return fmt.Errorf("cannot list the tokens: %w", err)
	}
	return in.show(tokens, func() {
		if len(tokens) == 0 {
			in.notes.Linef("There are no tokens. Make one with: holdfast token create NAME")
			return
		}
		rows := make([][]string, len(tokens))
		for i, token := range tokens {
			rows[i] = []string{token.Name, tokenAccess(token), render.Timestamp(token.Created), token.By}
		}
		in.out.Table([]string{"Name", "Access", "Created", "By"}, rows)
	})
}

func (p *program) tokenRevokeCommand() *cli.Command {
	return &cli.Command{
		Name:        "revoke",
		Usage:       "End a token's access",
		Description: "Streams and exec sessions that were opened with it are cut off. Jobs that it submitted run on.",
		ArgsUsage:   "NAME",
		Flags:       agentFlags(),
		Action:      p.connected(tokenRevoke),
	}
}

func tokenRevoke(ctx context.Context, in *invocation) error {
	name := in.args[0]
	if _, err := in.agent.Delete(ctx, client.Route(wire.TokensPath+"/"+url.PathEscape(name)), nil); client.IsNotFound(err) {
		return fmt.Errorf("no token is named %q; see: holdfast token list", name)
	} else if err != nil {
		return fmt.Errorf("cannot revoke token %s: %w", name, err)
	}
	return in.show(struct{ Name string }{name}, func() { in.out.Linef("Token %s is revoked.", name) })
}
