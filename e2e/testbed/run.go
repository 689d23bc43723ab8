package testbed

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// guestEnv is the whole environment of a command.
var guestEnv = []string{
	"HOME=/root",
	"LANG=C.UTF-8",
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"TERM=dumb",
	"USER=root",
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Code is as a shell gives it: 127 for a missing program, 128+n after signal n.
	Code int
}

// Run runs a command as root in /, with no input, and waits for it to exit.
// Its background children run on, and their later output is dropped.
//
// A command that fails is a Result, not an error. The error says that it could
// not be run, or that ctx ended, which kills its process group.
func (n *Node) Run(ctx context.Context, argv ...string) (Result, error) {
	result, err := n.run(ctx, nil, argv)
	return result, n.failure(fmt.Sprintf("run %q on", argv), err)
}

func (n *Node) run(ctx context.Context, stdin []byte, argv []string) (Result, error) {
	if len(argv) == 0 {
		return Result{}, errors.New("there is no command")
	}
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	g, err := n.current()
	if err != nil {
		return Result{}, err
	}
	return g.run(ctx, stdin, argv)
}

// WriteFile replaces a file in the guest, and makes any missing folders.
func (n *Node) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	argv := []string{"install", "-D", "-T", "-m", fmt.Sprintf("%o", mode.Perm()), "--", "/dev/stdin", path}
	return n.failure("write "+path+" on", succeeded(n.run(ctx, data, argv)))
}

// CopyIn copies a file, or a folder's content, to guestPath. The copies keep
// their permissions and belong to root.
func (n *Node) CopyIn(ctx context.Context, hostPath, guestPath string) error {
	verb := "copy " + hostPath + " to"
	info, err := os.Stat(hostPath)
	if err != nil {
		return n.failure(verb, err)
	}
	if info.IsDir() {
		return n.failure(verb, n.copyFolder(ctx, hostPath, guestPath))
	}
	data, err := os.ReadFile(hostPath)
	if err != nil {
		return n.failure(verb, err)
	}
	return n.WriteFile(ctx, guestPath, data, info.Mode())
}

func (n *Node) copyFolder(ctx context.Context, hostPath, guestPath string) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.AddFS(os.DirFS(hostPath)), w.Close()); err != nil {
		return err
	}
	const unpack = `mkdir -p -- "$1" && tar --extract --file - --no-same-owner --directory "$1"`
	return succeeded(n.run(ctx, archive.Bytes(), []string{"sh", "-c", unpack, "sh", guestPath}))
}

// succeeded turns a failed command into an error.
func succeeded(result Result, err error) error {
	if err == nil && result.Code != 0 {
		return fmt.Errorf("exit status %d: %s", result.Code, strings.TrimSpace(result.Stderr))
	}
	return err
}
