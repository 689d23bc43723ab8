package cli

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/agent"
	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/doctor"
	"holdfast/internal/version"
	"holdfast/internal/wire"
)

// debugPatience is what each part gets. They are gathered at the same time.
const debugPatience = 5 * time.Second

func (p *program) debugCommand() *cli.Command {
	return &cli.Command{
		Name:  "debug",
		Usage: "Gather what a bug report needs in one archive",
		Description: "The archive has the agent's goroutines, a heap profile, the state, the node's records, recent events,\n" +
			"journal lines and the findings of `holdfast doctor`. Jobs' secrets and tasks' output are left out.\n" +
			"Nothing is restarted. What cannot be had, as with the agent down or hung, is named in missing.txt.",
		Flags:  agentFlags(&cli.StringFlag{Name: "output", Usage: "Write `FILE`, which must not exist, in place of holdfast-debug-TIME.tar.gz"}),
		Action: p.diagnosing(debug),
	}
}

// debugPart is a file of the archive.
type debugPart struct {
	name   string
	gather func(context.Context) ([]byte, error)
	data   []byte
	err    error
}

// debugResult is the JSON of `debug`.
type debugResult struct {
	File     string
	Contents []string
	// Missing says, by name, why a part is not there.
	Missing map[string]string
}

func debug(ctx context.Context, in *invocation) error {
	now := time.Now()
	folder := "holdfast-debug-" + now.UTC().Format("20060102T150405Z")
	result := debugResult{File: cmp.Or(in.flags.String("output"), folder+".tar.gz"), Missing: map[string]string{}}
	// Exclusive, so that neither another's file nor a link planted in /tmp is written to.
	file, err := os.OpenFile(result.File, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot write %s: it exists; remove it, or name another with -output", result.File)
	} else if err != nil {
		return fmt.Errorf("cannot write the archive: %w; name another place with -output", err)
	}

	parts := debugParts(in)
	var gatherers sync.WaitGroup
	for _, part := range parts {
		gatherers.Go(func() { part.data, part.err = part.gather(ctx) })
	}
	gatherers.Wait()
	var gathered []*debugPart
	var missing bytes.Buffer
	for _, part := range parts {
		if part.err != nil {
			result.Missing[part.name] = part.err.Error()
			fmt.Fprintf(&missing, "%s: %v\n", part.name, part.err)
		} else {
			gathered, result.Contents = append(gathered, part), append(result.Contents, part.name)
		}
	}
	if missing.Len() > 0 {
		gathered = append(gathered, &debugPart{name: "missing.txt", data: missing.Bytes()})
		in.warn("some parts are missing:\n" + strings.TrimSpace(missing.String()))
	}
	if err := cmp.Or(writeArchive(file, folder, now, gathered), file.Close()); err != nil {
		_ = os.Remove(result.File) // it is of no use
		return fmt.Errorf("cannot write the archive: %w; name another place with -output", err)
	}
	return in.show(result, func() { in.out.Linef("Wrote %s, with %s.", result.File, strings.Join(result.Contents, ", ")) })
}

func debugParts(in *invocation) []*debugPart {
	asked := in.agent.WithPatience(min(debugPatience, in.patience))
	fromAgent := func(name string, route client.Route) *debugPart {
		return &debugPart{name: name, gather: func(ctx context.Context) ([]byte, error) { return asked.Download(ctx, route) }}
	}
	fromNode := func(name string, gather func(context.Context, agent.Local) ([]byte, error)) *debugPart {
		return &debugPart{name: name, gather: func(ctx context.Context) ([]byte, error) {
			local, err := in.localInstance()
			if err != nil {
				return nil, err
			}
			return gather(ctx, local)
		}}
	}
	return []*debugPart{
		{name: "version.txt", gather: func(context.Context) ([]byte, error) { return []byte("holdfast " + version.Number + "\n"), nil }},
		fromAgent("goroutines.txt", wire.GoroutinesPath),
		fromAgent("heap.pprof", wire.HeapPath),
		fromAgent("state.json", wire.StatePath),
		fromAgent("node.json", wire.NodePath),
		fromAgent("tasks.json", client.NewRoute(wire.TasksPath, api.AllNamespacesNamespace)),
		fromAgent("events.ndjson", client.NewRoute("/v1/event/stream", api.AllNamespacesNamespace, "follow", "false", "payload", "false")),
		fromNode("records.json", func(_ context.Context, local agent.Local) ([]byte, error) { return redactedRecords(local) }),
		fromNode("journal.txt", func(ctx context.Context, local agent.Local) ([]byte, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*debugPatience)
			defer cancel()
			return doctor.Journal(ctx, local.Instance)
		}),
		{name: "doctor.txt", gather: func(ctx context.Context) ([]byte, error) {
			var text bytes.Buffer
			result, err := examine(ctx, in)
			printFindings(render.NewPrinter(&text, false), result.Findings)
			return text.Bytes(), err
		}},
	}
}

func redactedRecords(local agent.Local) ([]byte, error) {
	records, err := local.RedactedRecords()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = render.NewPrinter(&text, false).JSON(records)
	return text.Bytes(), err
}

func writeArchive(w io.Writer, folder string, now time.Time, parts []*debugPart) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, part := range parts {
		if err := archive.WriteHeader(&tar.Header{Name: folder + "/" + part.name, Mode: 0o600, Size: int64(len(part.data)), ModTime: now.Truncate(time.Second)}); err != nil {
			return err
		}
		if _, err := archive.Write(part.data); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), compressed.Close())
}
