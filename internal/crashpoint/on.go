//go:build crashpoints

package crashpoint

import (
	"os"
	"strconv"
	"syscall"
)

// Pass ends the process with SIGKILL if the point is armed, and just before it the process whose PID is in the file, if any.
func (p Point) Pass() {
	content, err := os.ReadFile(p.File())
	if err != nil || syscall.Unlink(p.File()) != nil {
		return
	}
	if other, _ := strconv.Atoi(string(content)); other > 1 {
		_ = syscall.Kill(other, syscall.SIGKILL) // the test sees whether it died
	}
	_ = syscall.Kill(syscall.Getpid(), syscall.SIGKILL) // it cannot fail
	select {}
}
