package main

import (
	"context"
	"fmt"
	"strings"
)

func say(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

func prompt(command string) { fmt.Println("$", command) }

// quote returns the command as one would type it.
func quote(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		if words[i] = word; strings.ContainsAny(word, " *") {
			words[i] = "'" + word + "'"
		}
	}
	return strings.Join(words, " ")
}

// show prints a command, runs it, and prints its output.
func (s *stage) show(ctx context.Context, argv ...string) error {
	prompt(quote(argv))
	// Through a pipe of its own, so that the command finishes even if nobody reads ours.
	output, err := s.command(ctx, argv...).CombinedOutput()
	fmt.Print(string(output))
	if err != nil {
		return fmt.Errorf("%s: %w", quote(argv), err)
	}
	return nil
}
