package gate

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"holdfast/internal/keeper"
)

func becomeUser(user *keeper.User) error {
	if user == nil {
		return nil
	}
	if err := syscall.Setgroups(user.Groups); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	if err := syscall.Setgid(user.GID); err != nil {
		return os.NewSyscallError("setgid", err)
	}
	return os.NewSyscallError("setuid", syscall.Setuid(user.UID))
}

// confine becomes the user with just those capabilities, less any that the machine itself lacks.
// They are ambient, as in Nomad, so that a task that is not root keeps them across exec.
func confine(user *keeper.User, capabilities []int) error {
	var granted []int
	for capability := 0; ; capability++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(capability), 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past the kernel's last
		}
		if held == 1 && slices.Contains(capabilities, capability) {
			granted = append(granted, capability)
		} else if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); err != nil {
			return os.NewSyscallError("drop a capability", err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("keep capabilities", err)
	}
	if err := becomeUser(user); err != nil {
		return err
	}
	var sets [2]unix.CapUserData
	for _, capability := range granted {
		set := &sets[capability/32]
		set.Permitted |= 1 << (capability % 32)
		set.Effective, set.Inheritable = set.Permitted, set.Permitted
	}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	for _, capability := range granted {
		if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, uintptr(capability), 0, 0); err != nil {
			return os.NewSyscallError("raise a capability", err)
		}
	}
	return nil
}
