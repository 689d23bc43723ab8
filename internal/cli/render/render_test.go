package render

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestColourKeepsColumnsAligned(t *testing.T) {
	table := func(colour bool) string {
		var out strings.Builder
		NewPrinter(&out, colour).Table([]string{"ID", "Status", "Reason"}, [][]string{{"a\tb", "running", ""}, {"c", "complete", "done"}})
		return out.String()
	}
	const want = "ID    Status    Reason\na\\tb  running   -\nc     complete  done\n"
	if got := table(false); got != want {
		t.Errorf("the plain table is %q, want %q", got, want)
	}
	coloured := table(true)
	if got := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""); got != want || !strings.Contains(coloured, string(Green)+"running") {
		t.Errorf("the coloured table is %q, want %q with a green status", coloured, want)
	}
}

func TestControlCharactersAreSpelledOut(t *testing.T) {
	const text = "é\x1b\r\n\x7f\u009b\u202e\x9b"
	if got, want := Clean(text), `é\x1b\r\n\x7f\u009b\u202e`+"\ufffd"; got != want {
		t.Errorf("Clean gives %q, want %q", got, want)
	}
	var out strings.Builder
	if err := NewPrinter(&out, false).JSON("é\x1b\x7f\u009b"); err != nil {
		t.Fatal(err)
	}
	if want := `"é\u001b\u007f\u009b"` + "\n"; out.String() != want {
		t.Errorf("JSON gives %q, want %q", out.String(), want)
	}
}

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{-time.Second: "0s", 61400 * time.Millisecond: "1m1s", 125 * time.Minute: "2h5m", 49 * time.Hour: "2d1h"} {
		if got := Span(d); got != want {
			t.Errorf("Span(%v) is %q, want %q", d, got, want)
		}
	}
}
