package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
)

// mostPayload only keeps an endless input out of memory. The agent has the real limit.
const mostPayload = 1 << 20

func (p *program) jobDispatchCommand() *cli.Command {
	return &cli.Command{
		Name:        "dispatch",
		Usage:       "Launch a child of a parameterized job",
		Description: "PAYLOAD is a file; - reads stdin.\n\n" + childHelp,
		ArgsUsage:   "JOB [PAYLOAD]",
		Flags: followFlags(
			&cli.StringSliceFlag{Name: "meta", KeepSpace: true, Usage: "Give the child metadata, as `KEY=VALUE`; may be repeated"},
			&cli.StringFlag{Name: "idempotency-token", Usage: "Launch nothing if a child was dispatched with `TOKEN`, and follow that one"},
			&cli.StringFlag{Name: "id-prefix-template", Usage: "Put `TEXT` in the child's ID"},
			waitFlag(),
		),
		Action: p.connected(jobDispatch),
	}
}

func jobDispatch(ctx context.Context, in *invocation) error {
	meta, err := in.pairs("meta")
	if err != nil {
		return err
	}
	return in.launchChild(ctx, "dispatch", "Dispatched Job ID", func(ctx context.Context, parent object) (string, error) {
		payload, err := in.readPayload()
		if err != nil {
			return "", err
		}
		request := api.JobDispatchRequest{JobID: parent.id, Payload: payload, Meta: meta, IdPrefixTemplate: in.flags.String("id-prefix-template")}
		var answer api.JobDispatchResponse
		err = in.agent.Put(ctx, parent.jobRoute("/dispatch", "idempotency_token", in.flags.String("idempotency-token")), request, &answer)
		return answer.DispatchedJobID, err
	})
}

func (in *invocation) readPayload() ([]byte, error) {
	if len(in.args) < 2 {
		return nil, nil
	}
	source := in.stdin
	if path := in.args[1]; path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	payload, err := io.ReadAll(io.LimitReader(source, mostPayload+1))
	if len(payload) > mostPayload {
		return nil, fmt.Errorf("the payload is over %s; pass the place of the data, not the data", render.Bytes(mostPayload))
	}
	return payload, err
}

// dispatchCommand spells a dispatch with all that the job requires.
func (in *invocation) dispatchCommand(job object, terms *api.ParameterizedJobConfig) string {
	var args []string
	for _, key := range terms.MetaRequired {
		args = append(args, "-meta", key+"=VALUE")
	}
	args = append(args, job.id)
	if terms.Payload == "required" {
		args = append(args, "PAYLOAD")
	}
	return in.commandFor("job dispatch", job.namespace, args...)
}
