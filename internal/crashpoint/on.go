//go:build crashpoints

package crashpoint

import "syscall"

// Pass ends the process with SIGKILL if the point is armed.
func (p Point) Pass() {
	if syscall.Unlink(p.File()) == nil {
		_ = syscall.Kill(syscall.Getpid(), syscall.SIGKILL) // it cannot fail
		select {}
	}
}
