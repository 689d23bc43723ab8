package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// TestReferenceMatchesCommands holds the last two sections of docs/cli.md to the commands and flags.
// UPDATE_DOCS=1 rewrites them.
func TestReferenceMatchesCommands(t *testing.T) {
	const path, heading = "../../docs/cli.md", "## Common flags\n"
	common := flagRows(agentFlags())
	var want strings.Builder
	want.WriteString(heading + "\n`version` takes only `-json` and `-no-color`.\n" + flagTable(common) + "\n## Commands\n")
	var describe func(prefix string, commands []*cli.Command)
	var usages []string
	describe = func(prefix string, commands []*cli.Command) {
		for _, command := range commands {
			if isGroup(command) {
				describe(prefix+command.Name+" ", command.Subcommands)
				continue
			}
			if slices.Contains(usages, command.Usage) {
				continue // a short form
			}
			usages = append(usages, command.Usage)
			own := slices.DeleteFunc(flagRows(command.Flags), func(row string) bool { return slices.Contains(common, row) })
			fmt.Fprintf(&want, "\n### `%s`\n\n%s.\n%s", strings.TrimSpace(prefix+command.Name+" "+command.ArgsUsage), command.Usage, flagTable(own))
		}
	}
	describe("", new(program).commands().Subcommands)

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, reference, _ := strings.Cut(string(page), heading)
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(path, []byte(prose+want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if heading+reference != want.String() {
		t.Errorf("docs/cli.md does not match the commands; run UPDATE_DOCS=1 go test ./internal/cli")
	}
}

func flagRows(flags []cli.Flag) []string {
	rows := make([]string, len(flags))
	for i, flag := range flags {
		form, usage := describeFlag(flag)
		rows[i] = fmt.Sprintf("| `%s` | %s |\n", form, usage)
	}
	return rows
}

func flagTable(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n| Flag | Effect |\n|---|---|\n" + strings.Join(rows, "")
}
