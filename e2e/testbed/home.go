package testbed

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

const (
	cacheDir = "/var/cache/holdfast-testbed"
	nodesDir = cacheDir + "/nodes"
)

var machineIDPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// home is a node's folder on the host. It is made before the node's cgroup and
// removed after it, and is locked by its owner, so an unlocked one lists all
// that a dead process left.
type home struct {
	machineID string
	lock      *os.File
}

func newHome() (*home, error) {
	id := make([]byte, 16)
	if _, err := rand.Read(id); err != nil {
		return nil, err
	}
	h := &home{machineID: hex.EncodeToString(id)}
	// The outer lock keeps Sweep from seeing the folder before it is locked.
	err := withLock(context.Background(), nodesDir, func() (err error) {
		if err := os.Mkdir(h.path(), 0o700); err != nil {
			return err
		}
		h.lock, err = tryLock(h.path())
		return err
	})
	return h, err
}

func (h *home) path(names ...string) string {
	return filepath.Join(nodesDir, h.machineID, filepath.Join(names...))
}

func (h *home) hostname() string    { return "node-" + h.machineID[:8] }
func (h *home) consolePath() string { return h.path("console.log") }

func (h *home) openConsole() (*os.File, error) {
	return os.OpenFile(h.consolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// remove meets no mounts: a node's are all in namespaces that end with it.
func (h *home) remove() error {
	group, err := cgroupOf(h)
	if err == nil {
		err = group.remove()
	}
	if err == nil || errors.Is(err, errNoCgroup2) {
		err = os.RemoveAll(h.path())
	}
	return errors.Join(err, h.lock.Close())
}

// Sweep removes the folders and cgroups of nodes whose process died without
// closing them. It leaves live nodes and cached images alone. [Start] calls it.
func Sweep() error {
	var abandoned []*home
	err := withLock(context.Background(), nodesDir, func() error {
		entries, err := os.ReadDir(nodesDir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !machineIDPattern.MatchString(entry.Name()) {
				continue
			}
			h := &home{machineID: entry.Name()}
			if h.lock, err = tryLock(h.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if h.lock != nil {
				abandoned = append(abandoned, h)
			}
		}
		return nil
	})
	for _, h := range abandoned {
		err = errors.Join(err, h.remove())
	}
	if err != nil {
		return fmt.Errorf("cannot sweep %s: %w", nodesDir, err)
	}
	return nil
}
