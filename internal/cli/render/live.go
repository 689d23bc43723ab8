package render

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

const (
	// A wrapped line would spoil the count of lines to erase, so long ones are cut off.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
	eraseLinesAbove = "\x1b[%dF\x1b[J"
)

// Live is a block of lines that change. A terminal shows it in place; any other stream gets each
// line when it is new. It is safe for concurrent use.
type Live struct {
	printer *Printer
	inPlace bool

	mu    sync.Mutex
	shown []string
}

// NewLive returns an empty block that is drawn through p.
func NewLive(p *Printer) *Live {
	return &Live{printer: p, inPlace: IsTerminal(p.w) && os.Getenv("TERM") != "dumb"}
}

// Show replaces the block's lines.
func (l *Live) Show(lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Equal(lines, l.shown) {
		return
	}
	var text strings.Builder
	for _, line := range lines {
		if l.inPlace || !slices.Contains(l.shown, line) {
			text.WriteString(Clean(line) + "\n")
		}
	}
	if l.inPlace {
		l.erase()
		l.printer.print(wrapOff + text.String() + wrapOn)
	} else {
		l.printer.print(text.String())
	}
	l.shown = lines
}

// Lift takes the block off a terminal, so that other output can go above it. Show puts it back.
func (l *Live) Lift() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inPlace {
		l.erase()
	}
}

// Keep leaves the block as it stands. The next Show begins another.
func (l *Live) Keep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shown = nil
}

func (l *Live) erase() {
	if len(l.shown) > 0 {
		l.printer.print(fmt.Sprintf(eraseLinesAbove, len(l.shown)))
	}
	l.shown = nil
}

// Bar draws done of total in a fixed width.
func Bar(done, total int) string {
	const width = 10
	filled := width
	if done < total {
		filled = width * max(done, 0) / total
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat("-", width-filled) + "]"
}
