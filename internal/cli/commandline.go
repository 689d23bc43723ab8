package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/urfave/cli/v2"
)

// commandLine is a command line sorted into its parts. urfave/cli takes everything after the first
// argument as arguments, so that `job stop web -purge` would not purge; hence this pass before it.
type commandLine struct {
	command *cli.Command
	path    []string
	flags   []string
	args    []string
	help    bool
}

func (l commandLine) name() string { return strings.Join(l.path, " ") }

func (l commandLine) arranged() []string {
	return slices.Concat(l.path, l.flags, []string{"--"}, l.args)
}

func isGroup(command *cli.Command) bool {
	return command.Action == nil && len(command.Subcommands) > 0
}

// readCommandLine also gives root the hidden commands that describe its tree to shells and to man.
func readCommandLine(root *cli.Command, words []string) (commandLine, error) {
	root.Subcommands = append(root.Subcommands, completeCommand(root), manualCommand(root))
	return sortWords(root, words)
}

func sortWords(root *cli.Command, words []string) (commandLine, error) {
	line := commandLine{command: root, path: []string{root.Name}}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		isFlag := len(word) > 1 && word[0] == '-'
		name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if isFlag && line.command == root && (name == "version" || name == "v") {
			word, isFlag = "version", false
		}
		switch {
		case word == "--":
			line.args = append(line.args, words...)
			return line, nil
		case isFlag && (name == "help" || name == "h"), word == "help" && isGroup(line.command):
			line.help = true
		case isFlag:
			takesValue, err := line.lookUpFlag(name)
			if err != nil {
				return line, err
			}
			line.flags = append(line.flags, "-"+strings.TrimLeft(word, "-"))
			if takesValue && !hasValue {
				if len(words) == 0 {
					return line, usageErrorf(line.name(), "-%s needs a value", name)
				}
				line.flags, words = append(line.flags, words[0]), words[1:]
			}
		case isGroup(line.command):
			if err := line.descend(word); err != nil {
				return line, err
			}
		default:
			line.args = append(line.args, word)
			if strings.Contains(line.command.ArgsUsage, "COMMAND") { // the flags that follow are that command's
				line.args = append(line.args, words...)
				return line, nil
			}
		}
	}
	return line, nil
}

func (l *commandLine) descend(word string) error {
	if next := l.command.Command(word); next != nil {
		l.command, l.path = next, append(l.path, next.Name)
		return nil
	}
	var names []string
	for _, command := range l.command.VisibleCommands() {
		if command.Command(word) != nil {
			return l.unknown(fmt.Sprintf("command %q", word), command.Name+" "+word)
		}
		names = append(names, command.Name)
	}
	return l.unknown(fmt.Sprintf("command %q", word), nearest(word, names))
}

func (l commandLine) lookUpFlag(name string) (takesValue bool, err error) {
	flags := l.command.Flags
	if isGroup(l.command) {
		// These may come before the command too.
		flags = agentFlags()
	}
	var names []string
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			described, ok := flag.(cli.DocGenerationFlag)
			return ok && described.TakesValue(), nil
		}
		names = append(names, flag.Names()...)
	}
	suggestion := nearest(name, names)
	if suggestion != "" {
		suggestion = "-" + suggestion
	}
	return false, l.unknown("flag -"+name, suggestion)
}

func (l commandLine) unknown(what, suggestion string) error {
	if suggestion == "" {
		return usageErrorf(l.name(), "unknown %s", what)
	}
	return fmt.Errorf("cannot run `%s`: unknown %s; did you mean %q?", l.name(), what, suggestion) //nolint:revive,staticcheck // A question.
}

// nearest returns the name that word is most likely a slip for, or nothing.
func nearest(word string, names []string) string {
	best, least := "", min(3, len(word))
	for _, name := range names {
		distance := levenshtein.Distance(word, name, nil)
		// Swapped letters are one slip, though they count as two edits.
		if strings.HasPrefix(name, word) || sameLetters(name, word) {
			distance = min(distance, 1)
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

func usageErrorf(command, format string, args ...any) error {
	return fmt.Errorf("cannot run `%s`: %s; see `%[1]s -help`", command, fmt.Sprintf(format, args...))
}

// checkArgs holds args to a synopsis such as "ALLOC [TASK]" or "JOB...".
func checkArgs(command, synopsis string, args []string) error {
	wanted := strings.Fields(synopsis)
	required := slices.DeleteFunc(slices.Clone(wanted), func(word string) bool { return strings.HasPrefix(word, "[") })
	switch {
	case len(args) < len(required):
		return usageErrorf(command, "%s is missing", strings.TrimSuffix(required[len(args)], "..."))
	case len(args) > len(wanted) && !strings.Contains(synopsis, "..."):
		return usageErrorf(command, "unexpected argument %q", args[len(wanted)])
	case slices.Contains(args, ""):
		// As a prefix, an unset shell variable would match everything.
		return usageErrorf(command, "an argument is empty")
	default:
		return nil
	}
}
