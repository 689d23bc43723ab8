package server

import (
	"fmt"
	"os"
	"strings"

	"holdfast/internal/keeper"
	"holdfast/internal/keeper/echo"
	"holdfast/internal/logfile"
)

// syslog's "info" and "err".
const stdoutPriority, stderrPriority = 6, 3

// newFeed returns nil for an output that does not go to the journal.
func newFeed(spec keeper.Spec, name string, series logfile.Series) *echo.Feed {
	if spec.Journal == nil {
		return nil
	}
	priority, unitField := stdoutPriority, "OBJECT_SYSTEMD_UNIT"
	if name == "stderr" {
		priority = stderrPriority
	}
	if os.Geteuid() != 0 {
		unitField = "OBJECT_SYSTEMD_USER_UNIT"
	}
	var fields strings.Builder
	fmt.Fprintf(&fields, "PRIORITY=%d\n", priority)
	for _, field := range [][2]string{
		{"SYSLOG_IDENTIFIER", spec.Journal.Identifier}, {"HOLDFAST_NAMESPACE", spec.Journal.Namespace}, {"HOLDFAST_JOB", spec.Journal.Job},
		{"HOLDFAST_ALLOC", spec.Alloc}, {"HOLDFAST_TASK", spec.Task}, {"HOLDFAST_STREAM", name},
		{unitField, spec.Scope}, // by which `journalctl -u` finds a line even after its process has gone
	} {
		fmt.Fprintf(&fields, "%s=%.512s\n", field[0], strings.ReplaceAll(field[1], "\n", " "))
	}
	return &echo.Feed{Series: series, Fields: fields.String()}
}

// splice moves output to the log, and tells the journal's copier where it went. The stream's lock is held.
func (st *stream) splice(count int) (int, error) {
	if st.feed == nil {
		return st.out.Splice(st.pipe, count)
	}
	from, err := st.out.End()
	if err != nil {
		return 0, err
	}
	moved, err := st.out.Splice(st.pipe, count)
	st.echoFrom(from)
	return moved, err
}

func (st *stream) echoFrom(from logfile.Position) {
	if to, err := st.out.End(); err == nil {
		feed := *st.feed
		feed.From, feed.To, feed.PID = from, to, int(st.author.Load())
		st.journal.Written(st.fifo, feed)
	}
}

// signOutput names the process in whose name the run's output goes to the journal, or none.
func (r *run) signOutput(pid int) {
	for _, st := range r.streams {
		if st.author.Store(int32(pid)); pid == 0 && st.feed != nil {
			st.journal.Orphan(st.fifo)
		}
	}
}

// resumeEcho takes in what the last keeper wrote after it had noted the feed for its successor.
func (st *stream) resumeEcho() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.feed != nil {
		if end, err := st.out.End(); err == nil {
			st.echoFrom(end)
		}
	}
}
