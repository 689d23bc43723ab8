// Package render writes the command line's output: aligned, coloured only on a terminal, and with
// no control character that came from a job.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/term"
)

// Style is a terminal attribute. All have the same length, so styled cells stay aligned.
type Style string

// The styles in use.
const (
	Plain  Style = "\x1b[39m"
	Bold   Style = "\x1b[01m"
	Red    Style = "\x1b[31m"
	Green  Style = "\x1b[32m"
	Yellow Style = "\x1b[33m"

	reset = "\x1b[0m"
)

// Printer writes to one stream. It is safe for concurrent use, and remembers the first failed write.
type Printer struct {
	colour bool

	mu  sync.Mutex
	w   io.Writer
	err error
}

// NewPrinter returns a printer for w.
func NewPrinter(w io.Writer, colour bool) *Printer {
	return &Printer{w: w, colour: colour}
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// WantsColour reports whether w is a terminal whose user has not turned colour off.
func WantsColour(w io.Writer) bool {
	return IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// Write passes data through untouched.
func (p *Printer) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return 0, p.err
	}
	n, err := p.w.Write(data)
	if err != nil {
		p.err = fmt.Errorf("cannot write the output: %w", err)
	}
	return n, p.err
}

// Err returns the first failed write.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Linef prints exactly one line.
func (p *Printer) Linef(format string, args ...any) {
	p.print(Clean(fmt.Sprintf(format, args...)) + "\n")
}

// Text prints text that may have several lines, and ends the last one.
func (p *Printer) Text(text string) {
	p.print(cleanLines(strings.TrimSuffix(text, "\n")) + "\n")
}

// Labelled prints text, which may have several lines, after a styled label.
func (p *Printer) Labelled(style Style, label, text string) {
	p.print(p.paint(style, label) + " " + cleanLines(text) + "\n")
}

// Heading opens a section.
func (p *Printer) Heading(title string) {
	p.print("\n" + p.paint(Bold, Clean(title)) + "\n")
}

// Table prints rows in aligned columns. An empty cell shows as a dash.
func (p *Printer) Table(header []string, rows [][]string) {
	lines := make([][]string, 1, len(rows)+1)
	for _, title := range header {
		lines[0] = append(lines[0], p.paint(Bold, title))
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cell == "" {
				cell = "-"
			}
			cells[i] = p.value(header[i], cell)
		}
		lines = append(lines, cells)
	}
	p.align(lines, 2)
}

// Field is a named value.
type Field struct{ Name, Value string }

// Fields is a list of named values, in the order they are shown.
type Fields []Field

// Add appends a field, unless it has no value.
func (f *Fields) Add(name, value string) {
	if value != "" {
		*f = append(*f, Field{name, value})
	}
}

// Fields prints aligned "name = value" lines.
func (p *Printer) Fields(fields Fields) {
	lines := make([][]string, len(fields))
	for i, field := range fields {
		lines[i] = []string{Clean(field.Name), "= " + p.value(field.Name, field.Value)}
	}
	p.align(lines, 1)
}

func (p *Printer) align(lines [][]string, gap int) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, gap, ' ', 0)
	for _, cells := range lines {
		_, _ = io.WriteString(columns, strings.Join(cells, "\t")+"\n") // a Builder never fails
	}
	_ = columns.Flush()
	p.print(text.String())
}

func (p *Printer) value(name, text string) string {
	style := Plain
	if name == "State" || strings.HasSuffix(name, "Status") {
		style = stateStyle(text)
	}
	return p.paint(style, Clean(text))
}

func stateStyle(state string) Style {
	word, _, _ := strings.Cut(state, " ")
	switch word {
	case "running", "ready", "successful", "success":
		return Green
	case "pending", "waiting", "starting", "stopping", "restarting", "interrupted":
		return Yellow
	case "failed", "failure", "lost", "unknown", "down":
		return Red
	default:
		return Plain
	}
}

func (p *Printer) paint(style Style, text string) string {
	if !p.colour {
		return text
	}
	return string(style) + text + reset
}

func (p *Printer) print(text string) {
	_, _ = io.WriteString(p, text) // kept for Err
}
