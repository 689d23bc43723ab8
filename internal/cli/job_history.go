package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/render"
	"holdfast/internal/model"
	"holdfast/internal/wire"
)

func (p *program) jobHistoryCommand() *cli.Command {
	return &cli.Command{
		Name:      "history",
		Usage:     "List the kept versions of a job, newest first, with who did what to each",
		ArgsUsage: "JOB",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "p", Usage: "Show how each version differs from the one before"},
			&cli.BoolFlag{Name: "full", Usage: "Show each version's whole job"},
			versionFlag(),
			templateFlag(),
		),
		Action: p.onJob(jobHistory),
	}
}

func versionFlag() cli.Flag {
	return &cli.Uint64Flag{Name: "version", Usage: "Show version `NUMBER` alone"}
}

func jobHistory(ctx context.Context, in *invocation, job object) error {
	if err := in.exclusive("p", "full"); err != nil {
		return err
	}
	history, err := in.readHistory(ctx, job)
	if err != nil {
		return err
	}
	var data any = history.Versions
	switch {
	case in.flags.Bool("p"):
		data = struct {
			Versions []*wire.JobVersion
			Diffs    []*api.JobDiff
		}{history.Versions, orEmpty(history.Diffs)}
	case in.flags.IsSet("version"):
		data = history.Versions[0]
	}
	return in.show(data, func() { printHistory(in, history) })
}

// readVersions is readHistory in Nomad's shape.
func (in *invocation) readVersions(ctx context.Context, job object) (*api.JobVersionsResponse, error) {
	history, err := in.readHistory(ctx, job)
	if err != nil {
		return nil, err
	}
	versions := &api.JobVersionsResponse{Diffs: history.Diffs}
	for _, version := range history.Versions {
		versions.Versions = append(versions.Versions, &version.Job)
	}
	return versions, nil
}

// readHistory returns the kept versions, or the one that -version asks for.
func (in *invocation) readHistory(ctx context.Context, job object) (*wire.History, error) {
	var history wire.History
	if _, err := in.agent.Get(ctx, job.jobRoute("/versions", "diffs", strconv.FormatBool(in.flags.Bool("p"))), &history); err != nil {
		return nil, fmt.Errorf("cannot read the versions of job %q: %w", job.id, err)
	}
	if !in.flags.IsSet("version") {
		return &history, nil
	}
	wanted := in.flags.Uint64("version")
	i := slices.IndexFunc(history.Versions, func(version *wire.JobVersion) bool { return valueOf(version.Version) == wanted })
	if i < 0 {
		return nil, fmt.Errorf("cannot find version %d of job %q; `%s` lists those that are kept", wanted, job.id, in.jobCommand("job history", job))
	}
	diffs := len(history.Diffs)
	history.Versions, history.Diffs = history.Versions[i:i+1], history.Diffs[min(i, diffs):min(i+1, diffs)]
	return &history, nil
}

func printHistory(in *invocation, history *wire.History) {
	now := time.Now()
	for i, version := range history.Versions {
		if i > 0 {
			in.out.Linef("")
		}
		var fields render.Fields
		fields.Add("Version", strconv.FormatUint(valueOf(version.Version), 10))
		fields.Add("Stable", strconv.FormatBool(valueOf(version.Stable)))
		fields.Add("Submitted", render.Moment(unixNano(valueOf(version.SubmitTime)), now))
		for _, act := range version.Holdfast {
			fields.Add(capitalized(act.Action), describeAct(act, now))
		}
		in.out.Fields(fields)
		if in.flags.Bool("full") {
			_ = in.out.JSON(version.Job) // it came as JSON, and the printer keeps a failed write
		} else if i < len(history.Diffs) {
			in.printDiff(history.Diffs[i])
		}
	}
}

// describeAct completes an act's verb. The time of one that made a version is the version's.
func describeAct(act wire.Act, now time.Time) string {
	text := strings.TrimSpace(act.Detail + " by " + cmp.Or(act.By, "someone not recorded"))
	if model.Verb(act.Action).MakesVersion() {
		return text
	}
	return text + " at " + render.Moment(act.At, now)
}
