package agent

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/coreos/go-systemd/v22/journal"
	slogjournal "github.com/systemd/slog-journal"
)

// newLogger logs to the journal, with fields such as HOLDFAST_JOB, if that is where stderr leads.
func newLogger(level slog.Leveler) *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal { // in doubt, it is not
		handler, err := slogjournal.NewHandler(&slogjournal.Options{
			Level: level,
			ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
				if attr.Key != strings.ToUpper(attr.Key) {
					attr.Key = "HOLDFAST_" + strings.ToUpper(attr.Key)
				}
				return attr
			},
		})
		if err == nil {
			return slog.New(oneLine{handler})
		}
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// oneLine keeps users' text from forging lines in the journal, or hiding a message as binary data.
type oneLine struct{ slog.Handler }

func (h oneLine) Handle(ctx context.Context, record slog.Record) error {
	record.Message = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, record.Message)
	return h.Handler.Handle(ctx, record)
}

func (h oneLine) WithAttrs(attrs []slog.Attr) slog.Handler {
	return oneLine{h.Handler.WithAttrs(attrs)}
}

func (h oneLine) WithGroup(name string) slog.Handler { return oneLine{h.Handler.WithGroup(name)} }
