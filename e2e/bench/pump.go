package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"holdfast/internal/allocdir"
)

const (
	floodMiB = 4096
	// Nomad's default for max_file_size.
	logFileBytes = 10 << 20
)

// pump measures how fast one task's output reaches its logs, and what such a flood does to the orders for others.
func (m meter) pump(ctx context.Context) error {
	counted, endless := job{"counted", 1, workDir + "/counted.bash"}, job{"endless", 1, workDir + "/endless.bash"}
	if err := errors.Join(
		os.WriteFile(counted.script, fmt.Appendf(nil, "%snote started\ndd if=/dev/zero bs=1M count=%d status=none\nnote flooded\nexec sleep infinity\n", noteFunction, floodMiB), 0o644),
		os.WriteFile(endless.script, []byte(noteFunction+"note started\nexec dd if=/dev/zero bs=1M\n"), 0o644),
		m.subject.submit(ctx, counted),
	); err != nil {
		return err
	}
	began, err := m.notes.await("started", 1)
	if err != nil {
		return err
	}
	if _, err := m.notes.await("flooded", 1); err != nil {
		return err
	}
	// Output that was dropped does not count, so the last file must be the one that all of it comes to.
	logs := allocdir.For(installed.DataDir(), "", began.task).Logs("work", "stdout")
	const total = floodMiB << 20
	patient, cancel := context.WithTimeout(ctx, restPatience)
	defer cancel()
	if err := until(patient, func() error {
		info, err := os.Stat(logs.Dir + "/" + logs.Name(total/logFileBytes))
		if err == nil && info.Size() != total%logFileBytes {
			return fmt.Errorf("the logs lack output: %s has %d bytes", info.Name(), info.Size())
		}
		return err
	}); err != nil {
		return err
	}
	m.figures[logPump] = total / 1e6 / time.Since(began.at).Seconds()

	if _, _, err := m.timeToNotes("started", 1, func() error { return m.subject.submit(ctx, endless) }); err != nil {
		return err
	}
	return errors.Join(m.oneAtATime(ctx, "beside", startBeside, stopBeside), m.subject.stop(ctx, endless))
}
