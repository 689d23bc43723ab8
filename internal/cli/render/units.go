package render

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Span shows a duration in its two largest units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0).Round(time.Second)
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return d.String()
	}
}

// Relative shows how far t is from now, or nothing for the zero time.
func Relative(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return "in " + Span(t.Sub(now))
	default:
		return Span(now.Sub(t)) + " ago"
	}
}

// Timestamp shows t in the local zone, or nothing for the zero time.
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// Moment shows t both ways, or nothing for the zero time.
func Moment(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", Timestamp(t), Relative(t, now))
}

// Bytes shows a size, or nothing for zero, which means that it was not measured.
func Bytes(n uint64) string {
	if n == 0 {
		return ""
	}
	return humanize.IBytes(n)
}

// Clock shows t's local time of day, with its date unless that is now's, or nothing for the zero time.
func Clock(t, now time.Time) string {
	switch t = t.Local(); {
	case t.IsZero():
		return ""
	case t.Format(time.DateOnly) == now.Local().Format(time.DateOnly):
		return t.Format(time.TimeOnly)
	default:
		return t.Format(time.DateTime)
	}
}
