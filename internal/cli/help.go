package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

// writeHelp describes a command. The library's own help spells flags with two dashes, unlike Nomad.
func writeHelp(w io.Writer, line commandLine) {
	command := line.command
	lines := []string{fmt.Sprintf("Usage: %s %s", line.name(), synopsisOf(command)), "", command.Usage + "."}
	if command.Description != "" {
		lines = append(lines, "", command.Description)
	}
	if commands := command.VisibleCommands(); len(commands) > 0 {
		lines = append(lines, "", "Commands:")
		for _, sub := range commands {
			lines = append(lines, "  "+sub.Name+"\t"+sub.Usage)
		}
	}
	if flags := command.VisibleFlags(); len(flags) > 0 {
		lines = append(lines, "", "Flags:")
		for _, flag := range flags {
			form, usage := describeFlag(flag)
			lines = append(lines, "  "+form+"\t"+usage)
		}
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(columns, strings.Join(lines, "\n")+"\n")
	_ = columns.Flush()
}

func synopsisOf(command *cli.Command) string {
	if isGroup(command) {
		return "COMMAND [flags] [arguments]"
	}
	return strings.TrimSpace("[flags] " + command.ArgsUsage)
}

// describeFlag returns how a flag is written and what it does. A word in backquotes names its value.
func describeFlag(flag cli.Flag) (form, usage string) {
	form = "-" + strings.Join(flag.Names(), ", -")
	described, ok := flag.(cli.DocGenerationFlag)
	if !ok {
		return form, ""
	}
	usage = described.GetUsage()
	if described.TakesValue() {
		value := "VALUE"
		if parts := strings.Split(usage, "`"); len(parts) > 2 {
			value = parts[1]
		}
		form += " " + value
	}
	for _, variable := range described.GetEnvVars() {
		usage += " ($" + variable + ")"
	}
	return form, strings.ReplaceAll(usage, "`", "")
}
