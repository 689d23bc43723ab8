package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"holdfast/internal/version"
)

// manualCommand writes a man page for each command. The build runs it, so that the pages cannot drift.
func manualCommand(root *cli.Command) *cli.Command {
	return &cli.Command{Name: "__manual", Usage: "Write the man pages", ArgsUsage: "FOLDER DATE", Hidden: true, Action: func(c *cli.Context) error {
		if err := checkArgs(c.Command.HelpName, c.Command.ArgsUsage, c.Args().Slice()); err != nil {
			return err
		}
		return writeManuals(c.Args().Get(0), c.Args().Get(1), root, []string{root.Name})
	}}
}

func writeManuals(dir, date string, command *cli.Command, path []string) error {
	file := filepath.Join(dir, strings.Join(path, "-")+".1")
	if err := os.WriteFile(file, []byte(manualPage(date, command, path)), 0o644); err != nil {
		return fmt.Errorf("cannot write a man page: %w", err)
	}
	for _, sub := range command.VisibleCommands() {
		if err := writeManuals(dir, date, sub, append(slices.Clone(path), sub.Name)); err != nil {
			return err
		}
	}
	return nil
}

// manualOverview is what only holdfast(1) says.
const manualOverview = `.SH FILES
.TP
.I /etc/holdfast/*.hcl
The agent's config, or \fI~/.config/holdfast/*.hcl\fR for one user. None is needed.
.TP
.I /var/lib/holdfast
Jobs, allocation folders and logs, or \fI~/.local/state/holdfast\fR for one user.
.TP
.I /run/holdfast/api.sock
The API. Root and the group \fBholdfast\fR can do anything, and the group \fBholdfast\-read\fR can look.
.SH SEE ALSO
.BR systemd.kill (5),
.BR systemd.scope (5),
and the manual in \fIshare/doc/holdfast\fR under \fI/usr\fR, or wherever holdfast was installed.
`

func manualPage(date string, command *cli.Command, path []string) string {
	var page strings.Builder
	add := func(format string, texts ...string) {
		args := make([]any, len(texts))
		for i, text := range texts {
			args[i] = roff(text)
		}
		fmt.Fprintf(&page, format+"\n", args...)
	}
	name := strings.Join(path, "-")
	add(`.TH "%s" 1 "`+date+`" "holdfast %s" "holdfast manual"`+"\n.nh\n.ad l", strings.ToUpper(name), version.Number)
	add(".SH NAME\n%s \\- %s", name, command.Usage)
	add(".SH SYNOPSIS\n.B %s\n%s", strings.Join(path, " "), synopsisOf(command))
	add(".SH DESCRIPTION\n%s.", command.Usage)
	if command.Description != "" {
		for paragraph := range strings.SplitSeq(command.Description, "\n\n") {
			if strings.Contains(paragraph, "  ") { // laid out by hand
				add(".PP\n.nf\n%s\n.fi", paragraph)
			} else {
				add(".PP\n%s", paragraph)
			}
		}
	}
	if commands := command.VisibleCommands(); len(commands) > 0 {
		add(".SH COMMANDS")
		for _, sub := range commands {
			add(".TP\n.B %s\n%s. See \\fB%s\\fR(1).", sub.Name, sub.Usage, name+"-"+sub.Name)
		}
	}
	if flags := command.VisibleFlags(); len(flags) > 0 {
		add(".SH OPTIONS")
		for _, flag := range flags {
			form, usage := describeFlag(flag)
			add(".TP\n\\fB%s\\fR\n%s", form, usage)
		}
	}
	if len(path) == 1 {
		page.WriteString(manualOverview)
	} else {
		add(".SH SEE ALSO\n.BR %s (1)", strings.Join(path[:len(path)-1], "-"))
	}
	return page.String()
}

// roff escapes text, so that none of it is taken for a request, and flags and quotes can be pasted into a shell.
func roff(text string) string {
	var escaped strings.Builder
	atLineStart := true
	for _, r := range text {
		switch {
		case r == '.' && atLineStart:
			escaped.WriteString(`\&.`)
		case r == '\\':
			escaped.WriteString(`\e`)
		case r == '-':
			escaped.WriteString(`\-`)
		case r == '\'':
			escaped.WriteString(`\(aq`)
		case r == '"':
			escaped.WriteString(`\(dq`)
		case r == '`':
			escaped.WriteString(`\(ga`)
		case r > unicode.MaxASCII:
			fmt.Fprintf(&escaped, `\[u%04X]`, r)
		default:
			escaped.WriteRune(r)
		}
		atLineStart = r == '\n'
	}
	return escaped.String()
}
