package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"holdfast/internal/cli/render"
)

var errNotConfirmed = errors.New("you did not confirm")

// confirm asks a question that -yes answers beforehand.
func (in *invocation) confirm(ctx context.Context, question string) error {
	if in.flags.Bool("yes") {
		return nil
	}
	if !render.IsTerminal(in.stdin) {
		return errors.New("there is no terminal to ask on; add -yes")
	}
	_, _ = fmt.Fprintf(in.notes, "%s [y/N] ", render.Clean(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in.stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errNotConfirmed
}

// confirmPrefix asks before verb is done to an object that text names by a mere prefix.
func (in *invocation) confirmPrefix(ctx context.Context, verb, text string, found object) error {
	if found.exact || in.flags.Bool("yes") {
		return nil
	}
	if !render.IsTerminal(in.stdin) {
		return fmt.Errorf("cannot %s %q: it is only a prefix of %s %q; give the whole ID, or add -yes", verb, text, found.kind, found.id)
	}
	action := fmt.Sprintf("%s %s %q", verb, found.kind, found.id)
	if err := in.confirm(ctx, capitalized(action)+"?"); err != nil {
		return fmt.Errorf("cannot %s: %w", action, err)
	}
	return nil
}
