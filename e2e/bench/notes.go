package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	workDir    = "/run/bench"
	notesPath  = workDir + "/notes"
	scriptPath = workDir + "/task.bash"

	// A note takes its time from the task's own clock, without a fork.
	noteFunction = `note() { echo "$1 $NOMAD_ALLOC_ID ${EPOCHREALTIME/[.,]/}" >` + notesPath + "; }\n"
	taskScript   = noteFunction + `trap 'note stopped; exit' INT TERM
trap 'note poked' USR1
note started
sleep infinity &
while :; do wait; done
`
)

// notes is the pipe into which tasks write what happens to them.
type notes struct {
	lines *bufio.Reader
}

type note struct {
	event, task string
	at          time.Time
}

func openNotes(ctx context.Context) (*notes, error) {
	if err := os.Mkdir(workDir, 0o755); err != nil {
		return nil, err
	}
	if err := os.WriteFile(scriptPath, []byte(taskScript), 0o644); err != nil {
		return nil, err
	}
	if err := unix.Mkfifo(notesPath, 0o600); err != nil {
		return nil, err
	}
	// Also for writing, so that it does not end between two notes.
	pipe, err := os.OpenFile(notesPath, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = pipe.Close() })
	return &notes{lines: bufio.NewReader(pipe)}, nil
}

// await returns the latest of the next notes, one from each of count tasks. Any other note is an
// error: it means that a task was started or signalled when it should not have been.
func (n *notes) await(event string, count int) (note, error) {
	var latest note
	for seen := map[string]bool{}; len(seen) < count; {
		var next note
		var micros int64
		if _, err := fmt.Fscanln(n.lines, &next.event, &next.task, &micros); err != nil {
			return note{}, fmt.Errorf("only %d of %d tasks noted %q: %w", len(seen), count, event, err)
		}
		if next.event != event || seen[next.task] {
			return note{}, fmt.Errorf("task %s noted %q, while each was to note %q once", next.task, next.event, event)
		}
		seen[next.task] = true
		if next.at = time.UnixMicro(micros); next.at.After(latest.at) {
			latest = next
		}
	}
	return latest, nil
}
