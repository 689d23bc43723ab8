package cli

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"holdfast/internal/cli/client"
	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

const (
	// completeFiles, as the only candidate, tells the shell to complete file names itself.
	completeFiles = ":files"
	// A hung agent must not hang the user's shell.
	completePatience = time.Second
)

// candidate is a way to finish a word.
type candidate struct{ word, note string }

// unfinishedLine is a command line, and the word that is being typed after it.
type unfinishedLine struct {
	commandLine
	unfinished string
}

// completeCommand answers the scripts in packaging/completions, which so know nothing of the commands.
// Its last argument is the unfinished word. It prints a candidate on each line, with a note after a tab.
func completeCommand(root *cli.Command) *cli.Command {
	return &cli.Command{Name: "__complete", Usage: "Complete a command line", Hidden: true, Action: func(c *cli.Context) error {
		words := c.Args().Slice()
		if len(words) == 0 {
			return nil
		}
		before, unfinished := words[:len(words)-1], words[len(words)-1]
		for _, found := range complete(c.Context, root, before, unfinished) {
			// A name with control characters would break the lines, or steer the terminal.
			if found.word == completeFiles || strings.HasPrefix(found.word, unfinished) && render.Clean(found.word) == found.word {
				if _, err := fmt.Fprintf(c.App.Writer, "%s\t%s\n", found.word, render.Clean(found.note)); err != nil {
					return err
				}
			}
		}
		return nil
	}}
}

func complete(ctx context.Context, root *cli.Command, before []string, unfinished string) []candidate {
	sorted, err := sortWords(root, before)
	if err != nil {
		// The unfinished word may be the value that a flag lacks.
		if sorted, err = sortWords(root, append(slices.Clone(before), "")); err != nil {
			return nil
		}
		return unfinishedLine{sorted, unfinished}.completeValue(ctx, before[len(before)-1])
	}
	line := unfinishedLine{sorted, unfinished}
	if strings.HasPrefix(unfinished, "-") && !slices.Contains(before, "--") {
		if name, _, hasValue := strings.Cut(unfinished, "="); hasValue {
			return slices.DeleteFunc(line.completeValue(ctx, name), func(c candidate) bool { return c.word != completeFiles })
		}
		return line.completeFlag()
	}
	var found []candidate
	for _, command := range line.command.VisibleCommands() {
		found = append(found, candidate{command.Name, command.Usage})
	}
	synopsis := strings.Fields(line.command.ArgsUsage)
	position := len(line.args)
	if strings.Contains(line.command.ArgsUsage, "...") {
		position = min(position, len(synopsis)-1)
	}
	if position < len(synopsis) {
		found = append(found, line.completePlaceholder(ctx, synopsis[position])...)
	}
	return found
}

func (l unfinishedLine) completeFlag() []candidate {
	dashes := "-"
	if strings.HasPrefix(l.unfinished, "--") {
		dashes = "--"
	}
	found := []candidate{{dashes + "help", "Describe the command"}}
	for _, flag := range l.command.VisibleFlags() {
		_, usage := describeFlag(flag)
		for _, name := range flag.Names() {
			found = append(found, candidate{dashes + name, usage})
		}
	}
	return found
}

func (l unfinishedLine) completeValue(ctx context.Context, flagWord string) []candidate {
	for _, flag := range l.command.Flags {
		if slices.Contains(flag.Names(), strings.TrimLeft(flagWord, "-")) {
			form, _ := describeFlag(flag)
			if placeholder := form[strings.LastIndex(form, " ")+1:]; !strings.HasPrefix(placeholder, "-") {
				return l.completePlaceholder(ctx, placeholder)
			}
		}
	}
	return nil
}

// completePlaceholder offers what a word of a synopsis stands for, such as JOB, [FILE] or keep|drain|stop.
func (l unfinishedLine) completePlaceholder(ctx context.Context, placeholder string) []candidate {
	var found []candidate
	var kinds []kind
	for choice := range strings.SplitSeq(strings.Trim(placeholder, "[]."), "|") {
		switch choice {
		case "FILE", "DIR", "FOLDER", "PATH", "PAYLOAD":
			return []candidate{{word: completeFiles}}
		case "JOB":
			kinds = append(kinds, kindJob)
		case "ALLOC":
			if l.hasFlag("job") { // then a job's name can stand for its allocation
				kinds = append(kinds, kindJob)
			}
			kinds = append(kinds, kindAlloc)
		case "ID":
			kinds = append(kinds, kindJob, kindAlloc)
		case "NODE":
			kinds = append(kinds, kindNode)
		case "DEPLOYMENT":
			kinds = append(kinds, kindDeployment)
		default:
			if choice == strings.ToLower(choice) {
				found = append(found, candidate{word: choice})
			}
		}
	}
	return append(found, l.askAgent(ctx, slices.Compact(kinds))...)
}

func (l unfinishedLine) hasFlag(name string) bool {
	_, err := l.lookUpFlag(name)
	return err == nil
}

// askAgent lists objects from the agent that the line would reach. Any failure only means fewer candidates.
func (l unfinishedLine) askAgent(ctx context.Context, kinds []kind) []candidate {
	if len(kinds) == 0 {
		return nil
	}
	flags := flag.NewFlagSet(l.name(), flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, known := range l.command.Flags {
		_ = known.Apply(flags)
	}
	_ = flags.Parse(l.flags)
	silent := render.NewPrinter(io.Discard, false)
	in := &invocation{
		program: &program{patience: completePatience}, flags: cli.NewContext(new(cli.App), flags, nil),
		out: silent, notes: silent, live: render.NewLive(silent),
	}
	if in.connect() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completePatience)
	defer cancel()
	var found []candidate
	for _, k := range kinds {
		if k == kindAlloc && l.unfinished == "" { // which search takes for no ID
			var allocs []wire.AllocationStub
			_, _ = in.agent.Get(ctx, client.NewRoute("/v1/allocations", in.namespaceOrAll()), &allocs)
			for _, alloc := range allocs {
				found = append(found, candidate{alloc.ID, alloc.Name + ", " + alloc.ClientStatus})
			}
		}
		objects, _ := in.search(ctx, k, l.unfinished)
		for _, o := range objects {
			found = append(found, candidate{o.id, o.note})
		}
	}
	return found
}
