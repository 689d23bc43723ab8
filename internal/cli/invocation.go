package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

const addressVariable = "HOLDFAST_ADDR"

// invocation is one run of one command.
type invocation struct {
	*program
	flags *cli.Context
	args  []string
	// out takes results; notes takes what explains them, on stderr.
	out, notes *render.Printer
	// live is where a monitor draws what changes.
	live *render.Live
	// agent is nil until connect.
	agent  *client.Client
	warned map[string]bool
}

type action func(context.Context, *invocation) error

func outputFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.BoolFlag{Name: "json", Usage: "Print JSON"},
		&cli.BoolFlag{Name: "no-color", Usage: "Print no colour, even on a terminal"},
	)
}

// agentFlags returns a command's own flags, followed by those of every command that talks to an agent.
func agentFlags(own ...cli.Flag) []cli.Flag {
	return outputFlags(append(own,
		&cli.StringFlag{Name: "address", EnvVars: []string{addressVariable}, Usage: "Reach the agent at `URL`: unix://, http:// or https://"},
		&cli.StringFlag{Name: "token", EnvVars: []string{"HOLDFAST_TOKEN"}, Usage: "Send the token `SECRET` to an http:// or https:// address"},
		&cli.StringFlag{Name: "ca-cert", EnvVars: []string{"HOLDFAST_CACERT"}, Usage: "Trust the authority in the PEM `FILE` for an https:// address"},
		&cli.StringFlag{Name: "namespace", EnvVars: []string{"HOLDFAST_NAMESPACE"}, Usage: "Work in namespace `NAME`; * searches all"},
		&cli.BoolFlag{Name: "verbose", Usage: "Show whole IDs and more detail"},
	)...)
}

func templateFlag() cli.Flag {
	return &cli.StringFlag{Name: "t", Usage: "Print the result through a Go `TEMPLATE`"}
}

// local adapts a command that needs no agent.
func (p *program) local(run action) cli.ActionFunc {
	return func(c *cli.Context) error {
		colour := !c.Bool("no-color")
		in := &invocation{
			program: p,
			flags:   c,
			args:    c.Args().Slice(),
			out:     render.NewPrinter(p.stdout, colour && render.WantsColour(p.stdout)),
			notes:   render.NewPrinter(p.stderr, colour && render.WantsColour(p.stderr)),
			warned:  map[string]bool{},
		}
		in.live = render.NewLive(in.progress())
		if err := checkArgs(c.Command.HelpName, c.Command.ArgsUsage, in.args); err != nil {
			return err
		}
		if in.json() && c.String("t") != "" {
			return in.misuse("-json and -t exclude each other")
		}
		return cmp.Or(run(c.Context, in), in.out.Err())
	}
}

// connected adapts a command that talks to the agent.
func (p *program) connected(run action) cli.ActionFunc {
	return p.local(func(ctx context.Context, in *invocation) error {
		if err := in.connect(); err != nil {
			return err
		}
		return run(ctx, in)
	})
}

// onJob adapts a command whose first argument names a job.
func (p *program) onJob(run func(context.Context, *invocation, object) error) cli.ActionFunc {
	return p.connected(func(ctx context.Context, in *invocation) error {
		job, err := in.find(ctx, in.args[0], kindJob)
		if err != nil {
			return in.withNodeWarnings(ctx, err)
		}
		return run(ctx, in, job)
	})
}

func (in *invocation) connect() error {
	address, err := client.ParseAddress(in.flags.String("address"))
	if err == nil {
		address, err = address.WithCredentials(in.flags.String("token"), in.flags.String("ca-cert"))
	}
	if err != nil {
		return err
	}
	// Concurrent requests would each say the same.
	var last struct {
		sync.Mutex
		text string
		at   time.Time
	}
	in.agent, err = client.New(address, in.patience, func(text string) {
		last.Lock()
		defer last.Unlock()
		if text != last.text || time.Since(last.at) > time.Second {
			in.live.Lift()
			in.notes.Linef("%s", text)
		}
		last.text, last.at = text, time.Now()
	})
	return err
}

func (in *invocation) misuse(format string, args ...any) error {
	return usageErrorf(in.flags.Command.HelpName, format, args...)
}

// given reports whether a flag was set, and not as -flag=false.
func (in *invocation) given(name string) bool {
	on, isBool := in.flags.Value(name).(bool)
	return in.flags.IsSet(name) && (on || !isBool)
}

// exclusive refuses more than one of the named flags.
func (in *invocation) exclusive(names ...string) error {
	if given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !in.given(name) }); len(given) > 1 {
		return in.misuse("-%s and -%s exclude each other", given[0], given[1])
	}
	return nil
}

// pairs reads a repeated flag of the form KEY=VALUE.
func (in *invocation) pairs(name string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, pair := range in.flags.StringSlice(name) {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, in.misuse("-%s %q is not of the form KEY=VALUE", name, pair)
		}
		pairs[key] = value
	}
	return pairs, nil
}

func (in *invocation) json() bool    { return in.flags.Bool("json") }
func (in *invocation) verbose() bool { return in.flags.Bool("verbose") }

// namespace is where job names are looked up.
func (in *invocation) namespace() string {
	return cmp.Or(in.flags.String("namespace"), api.DefaultNamespace)
}

// namespaceOrAll is for allocations and tasks, whose IDs are unique across namespaces.
func (in *invocation) namespaceOrAll() string {
	return cmp.Or(in.flags.String("namespace"), api.AllNamespacesNamespace)
}

// show prints data if -json or -t asks for it, and else calls text.
func (in *invocation) show(data any, text func()) error {
	if in.json() {
		return in.out.JSON(data)
	}
	if source := in.flags.String("t"); source != "" {
		return in.out.Template(source, data)
	}
	text()
	return nil
}

// id shortens a UUID, unless -verbose is set.
func (in *invocation) id(uuid string) string {
	if in.verbose() {
		return uuid
	}
	return uuid[:min(8, len(uuid))]
}

// warn prints each warning that it has not printed before.
func (in *invocation) warn(warnings ...string) {
	for _, warning := range warnings {
		if !in.warned[warning] {
			in.warned[warning] = true
			in.live.Lift()
			in.notes.Labelled(render.Yellow, "Warning:", warning)
		}
	}
}

// warnOfNode prints the answering node's warnings, and returns what else it said.
func (in *invocation) warnOfNode(ctx context.Context) wire.NodeDetail {
	var detail wire.NodeDetail
	if _, err := in.agent.Get(ctx, wire.NodePath, &detail); err != nil {
		in.warn("cannot read the node's warnings: " + err.Error())
	}
	in.warn(detail.Warnings...)
	return detail
}

// withNodeWarnings returns a failed lookup's err after the node's warnings, which may say why a job is missing.
func (in *invocation) withNodeWarnings(ctx context.Context, err error) error {
	if errors.Is(err, errNoMatch) {
		in.warnOfNode(ctx)
	}
	return err
}

// withTimeout applies -timeout to ctx.
func (in *invocation) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := in.flags.Duration("timeout")
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the -timeout of %s has passed", limit))
}

// commandFor spells a holdfast command that reaches the same agent, for the user to paste.
func (in *invocation) commandFor(command, namespace string, args ...string) string {
	var words []string
	if address := in.flags.String("address"); address != os.Getenv(addressVariable) {
		words = append(words, "-address", in.agent.Address().String())
	}
	if namespace != api.DefaultNamespace || in.namespace() != api.DefaultNamespace {
		words = append(words, "-namespace", namespace)
	}
	return "holdfast " + command + " " + shellWords(slices.Concat(words, args))
}

// jobCommand is commandFor with a job as the only argument.
func (in *invocation) jobCommand(command string, job object) string {
	return in.commandFor(command, job.namespace, job.id)
}

// whyEnded words the end of a wait for the user, who knows Ctrl-C as an interruption.
func whyEnded(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	return err
}
