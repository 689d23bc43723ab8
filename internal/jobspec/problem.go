package jobspec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// Severity says whether a job with a problem may run.
type Severity int

const (
	// Error means that the job is refused.
	Error Severity = iota
	// Warning means that the job runs, though not in every way as it is written.
	Warning
)

func (s Severity) String() string {
	if s == Warning {
		return "warning"
	}
	return "error"
}

// Problem is one thing that is wrong with a job, or that holdfast does not honour.
type Problem struct {
	Severity Severity
	// Path names the part of the job, as in `job "web", group "api", task "server"`.
	Path string
	// File and Line are empty and zero for a job that did not come from a file.
	File string
	Line int
	// Message gives the cause and the remedy.
	Message string
}

// String returns the message after the most exact location known.
func (p Problem) String() string {
	switch {
	case p.Line > 0:
		return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
	case p.File != "":
		return p.File + ": " + p.Message
	case p.Path != "":
		return p.Path + ": " + p.Message
	}
	return p.Message
}

// Problems is everything found in one job.
type Problems []Problem

const moreFaults = "there may be more faults from here on; mend the others first"

// shortened cuts the middle out of a message that quotes a long value.
func (p Problem) shortened() Problem {
	const kept = 1000
	if len(p.Message) > 3*kept {
		p.Message = strings.ToValidUTF8(p.Message[:kept]+"…"+p.Message[len(p.Message)-kept:], "")
	}
	return p
}

// add appends an error, unless there are too many.
func (ps *Problems) add(p Problem) {
	if len(*ps) == MaxErrors {
		p.Message = moreFaults
	}
	if len(*ps) <= MaxErrors {
		*ps = append(*ps, p.shortened())
	}
}

// Err returns the errors, one on each line, or nil if there are only warnings.
func (ps Problems) Err() error {
	if lines := ps.lines(Error); lines != nil {
		return errors.New(strings.Join(lines, "\n"))
	}
	return nil
}

// Warnings returns the warnings as text.
func (ps Problems) Warnings() []string { return ps.lines(Warning) }

func (ps Problems) lines(severity Severity) []string {
	var lines []string
	for _, p := range ps {
		if p.Severity == severity {
			lines = append(lines, p.String())
		}
	}
	return lines
}

// distinct drops the repeats that come of one line feeding several groups, tasks or dynamic blocks.
func (ps Problems) distinct() Problems {
	var kept Problems
	seen := map[string]bool{}
	for _, p := range ps {
		if text := p.String(); !seen[text] {
			seen[text] = true
			kept = append(kept, p)
		}
	}
	return kept
}

func errorAt(file string, line int, format string, args ...any) error {
	var problems Problems
	problems.add(Problem{File: file, Line: line, Message: fmt.Sprintf(format, args...)})
	return problems.Err()
}

// maxCompared bounds the work of a suggestion.
const maxCompared = 4000

// suggest asks whether the nearest of the known names was meant, or else returns the fallback.
func suggest(given string, known []string, fallback string) string {
	const maxEdits = 2
	best := maxEdits + 1
	if len(given) > MaxNameLength || len(known)*len(given) > maxCompared {
		return fallback
	}
	for _, name := range known {
		if len(given) > len(name)+maxEdits || len(name) > len(given)+maxEdits {
			continue
		}
		if edits := levenshtein.Distance(strings.ToLower(given), strings.ToLower(name), nil); edits < best && edits < len(name) {
			best, fallback = edits, fmt.Sprintf("did you mean %q?", name)
		}
	}
	return fallback
}
