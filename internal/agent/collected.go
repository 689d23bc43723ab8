package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"holdfast/internal/allocdir"
	"holdfast/internal/disk"
	"holdfast/internal/liaison"
	"holdfast/internal/state"
)

func (h *home) collectedFile() string { return filepath.Join(h.config.DataDir, "collected.json") }

type collectedMark struct {
	Format int
	liaison.Collected
}

func (h *home) markCollected(collected liaison.Collected) error {
	data, err := json.Marshal(collectedMark{Format: 1, Collected: collected})
	if err != nil {
		return err
	}
	return disk.Write(h.collectedFile(), data)
}

// settleCollected deals with a store that was put back from before the node's last collection.
func (h *home) settleCollected(ctx context.Context, st *state.State, nodeID string, opened uint64) error {
	var mark collectedMark
	data, err := os.ReadFile(h.collectedFile())
	if err != nil || json.Unmarshal(data, &mark) != nil || mark.Revision <= opened {
		return nil //nolint:nilerr // Without the mark, nothing speaks against the store.
	}
	hasFolder := func(id string) bool {
		_, err := os.Stat(allocdir.For(h.config.DataDir, h.instance.SecretsDir(), id).Root)
		return !errors.Is(err, fs.ErrNotExist)
	}
	settled := false
	_, err = st.Change(ctx, func(view *state.View) (state.Update, error) {
		update := liaison.SettleCollected(view, nodeID, mark.Collected, h.contents.Records, hasFolder, time.Now().UTC())
		settled = len(update.Steps) > 0
		return update, nil
	})
	if err != nil {
		return fmt.Errorf("cannot bring the older store %s up to date: %w", h.storeFile(), err)
	} else if settled {
		h.log.Warn(h.storeFile() + " is an older copy: batch jobs that may have run since are stopped, and services that have ended since are placed again")
	}
	return nil
}
