package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"holdfast/internal/paths"
)

const journalLines = 2000

// Journal returns the latest lines that the agent and the keeper logged, and that systemd logged about them.
// Tasks' output is left out: it may hold secrets.
func Journal(ctx context.Context, instance paths.Instance) ([]byte, error) {
	unitFlag := "--unit="
	if instance.User {
		unitFlag = "--user-unit="
	}
	args := []string{"--no-pager", "--quiet", "--output=json", "--lines=" + strconv.Itoa(journalLines)}
	for _, unit := range []string{instance.AgentUnit(), instance.KeeperUnit(), instance.ShutdownUnit()} {
		args = append(args, unitFlag+unit)
	}
	// Chosen here, so that chatty tasks cannot use up the lines.
	for _, identifier := range []string{"holdfast", "holdfast-keeper", "systemd"} {
		args = append(args, "--identifier="+identifier)
	}
	output, err := exec.CommandContext(ctx, "journalctl", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("journalctl: %w: %s", err, bytes.TrimSpace(exit.Stderr))
	} else if err != nil {
		return nil, err
	}
	if len(output) == 0 {
		return nil, errors.New("the journal shows no line of holdfast's to this user")
	}
	return journalText(output), nil
}

func journalText(entries []byte) []byte {
	var text bytes.Buffer
	for line := range bytes.Lines(entries) {
		var entry struct {
			Time       string `json:"__REALTIME_TIMESTAMP"`
			Identifier string `json:"SYSLOG_IDENTIFIER"`
			PID        string `json:"_PID"`
			Message    string `json:"MESSAGE"`
			// Stream marks the output of a task that has the name of one of our programs.
			Stream string `json:"HOLDFAST_STREAM"`
		}
		if json.Unmarshal(line, &entry) != nil || entry.Stream != "" { // a binary message is none of ours
			continue
		}
		micros, _ := strconv.ParseInt(entry.Time, 10, 64) // journalctl gives one to every entry
		fmt.Fprintf(&text, "%s %s[%s]: %s\n", time.UnixMicro(micros).UTC().Format("2006-01-02T15:04:05.000000Z"), entry.Identifier, entry.PID,
			strings.ReplaceAll(entry.Message, "\n", " "))
	}
	return text.Bytes()
}
