package render

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
)

// JSON prints value as an indented document.
func (p *Printer) JSON(value any) error { return p.encode(value, "  ") }

// JSONLine prints value on one line, as an element of a stream.
func (p *Printer) JSONLine(value any) error { return p.encode(value, "") }

func (p *Printer) encode(value any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("cannot write JSON: %w", err)
	}
	// The encoder escapes only the controls below U+0020.
	p.print(escape(text.String(), "\n", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return p.Err()
}

// Template prints value through the Go template in source.
func (p *Printer) Template(source string, value any) error {
	parsed, err := template.New("-t").Parse(source)
	if err != nil {
		return fmt.Errorf("cannot read the template: %w", err)
	}
	var text strings.Builder
	if err := parsed.Execute(&text, value); err != nil {
		return fmt.Errorf("cannot apply the template: %w; -json shows the fields", err)
	}
	p.Text(text.String())
	return p.Err()
}
