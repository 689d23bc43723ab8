package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestEveryCommandHasJSON(t *testing.T) {
	// What these print is not holdfast's to shape.
	exempt := []string{"alloc exec", "exec", "completion"}
	var walk func(path []string, command *cli.Command)
	walk = func(path []string, command *cli.Command) {
		for _, sub := range command.Subcommands {
			walk(append(slices.Clone(path), sub.Name), sub)
		}
		name := strings.Join(path, " ")
		hasJSON := slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool { return slices.Contains(flag.Names(), "json") })
		if !isGroup(command) && !command.Hidden && !hasJSON && !slices.Contains(exempt, name) {
			t.Errorf("`holdfast %s` has no -json", name)
		}
	}
	walk(nil, new(program).commands())
}
