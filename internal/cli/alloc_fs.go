package cli

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

func (p *program) allocFSCommand() *cli.Command {
	return &cli.Command{
		Name:  "fs",
		Usage: "List a folder of an allocation, or print a file",
		Description: "PATH starts at the allocation's folder, and cannot leave it or enter a task's secrets.\n" +
			"ALLOC may be a job, for its newest running allocation.",
		ArgsUsage: "ALLOC [PATH]",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "stat", Usage: "Describe PATH, and do not list or print it"},
			&cli.BoolFlag{Name: "H", Usage: "Show sizes in bytes"},
			&cli.BoolFlag{Name: "f", Usage: "Follow the file until it is deleted"},
			&cli.BoolFlag{Name: "tail", Usage: "Start near the end: 10 lines before it, unless -n or -c says otherwise"},
			&cli.Int64Flag{Name: "n", Value: 10, Usage: "Start `LINES` before the end"},
			&cli.Int64Flag{Name: "c", Usage: "Start `BYTES` before the end"},
			&cli.BoolFlag{Name: "job", Usage: "Take ALLOC as a job, never as an allocation"},
			&cli.StringFlag{Name: "group", Usage: "With a job, choose an allocation of `GROUP`"},
		),
		Action: p.connected(allocFS),
	}
}

func allocFS(ctx context.Context, in *invocation) error {
	if err := in.exclusive("n", "c"); err != nil {
		return err
	} else if in.flags.Int64("n") < 0 || in.flags.Int64("c") < 0 {
		return in.misuse("-n and -c cannot be negative")
	}
	path := "/"
	if len(in.args) > 1 {
		path, in.args = in.args[1], in.args[:1] // or it would be taken for a task
	}
	alloc, err := findLogAlloc(ctx, in)
	if err != nil {
		return err
	}
	if err := showPath(ctx, in, alloc, path); err != nil && (ctx.Err() == nil || !in.flags.Bool("f")) {
		return fmt.Errorf("allocation %s: %w", in.id(alloc.ID), whyEnded(err))
	}
	return nil
}

func showPath(ctx context.Context, in *invocation, alloc *wire.Allocation, path string) error {
	route := func(verb string) client.Route {
		return client.NewRoute("/v1/client/fs/"+verb+"/"+url.PathEscape(alloc.ID), alloc.Namespace, "path", path)
	}
	var info api.AllocFileInfo
	if _, err := in.agent.Get(ctx, route("stat"), &info); err != nil {
		return err
	}
	switch {
	case in.flags.Bool("stat"):
		return in.show(info, func() { in.printFiles([]api.AllocFileInfo{info}) })
	case info.IsDir:
		var entries []api.AllocFileInfo
		if _, err := in.agent.Get(ctx, route("ls"), &entries); err != nil {
			return err
		}
		return in.show(entries, func() { in.printFiles(entries) })
	}
	return copyLog(ctx, in, in.agent.File(alloc.Namespace, alloc.ID, path), func(frame api.StreamFrame) error {
		if in.json() {
			return in.out.JSONLine(frame)
		}
		_, err := in.out.Write(frame.Data)
		return err
	})
}

func (in *invocation) printFiles(files []api.AllocFileInfo) {
	rows := make([][]string, len(files))
	for i, file := range files {
		size := render.Bytes(uint64(file.Size))
		if in.flags.Bool("H") {
			size = strconv.FormatInt(file.Size, 10)
		}
		if file.IsDir {
			file.Name += "/"
		}
		rows[i] = []string{file.FileMode, size, render.Timestamp(file.ModTime), file.Name}
	}
	in.out.Table([]string{"Mode", "Size", "Modified", "Name"}, rows)
}
