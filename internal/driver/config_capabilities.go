package driver

import (
	"fmt"
	"slices"
	"strings"
)

// capabilityNames is indexed by the kernel's capability numbers.
var capabilityNames = []string{
	"chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid",
	"setpcap", "linux_immutable", "net_bind_service", "net_broadcast", "net_admin", "net_raw", "ipc_lock", "ipc_owner",
	"sys_module", "sys_rawio", "sys_chroot", "sys_ptrace", "sys_pacct", "sys_admin", "sys_boot", "sys_nice",
	"sys_resource", "sys_time", "sys_tty_config", "mknod", "lease", "audit_write", "audit_control", "setfcap",
	"mac_override", "mac_admin", "syslog", "wake_alarm", "block_suspend", "audit_read", "perfmon", "bpf",
	"checkpoint_restore",
}

// nomadCapabilities is what Nomad gives an exec task that asks for nothing.
var nomadCapabilities = []string{
	"audit_write", "chown", "dac_override", "fowner", "fsetid", "kill", "mknod",
	"net_bind_service", "setfcap", "setgid", "setpcap", "setuid", "sys_chroot",
}

// capabilityMask has one bit for each capability number.
type capabilityMask uint64

// Capabilities returns an exec task's capability numbers in ascending order: Nomad's default set as
// far as the node allows it, less drop, plus add. Adding one that the node does not allow is an error,
// and adding "all" adds all that it allows. A nil allowed list means Nomad's default set.
func Capabilities(allowed, add, drop []string) ([]int, error) {
	if allowed == nil {
		allowed = nomadCapabilities
	}
	permitted, permitAll, err := parseCapabilities(allowed)
	if err != nil {
		return nil, err
	}
	added, addAll, err := parseCapabilities(add)
	if err != nil {
		return nil, err
	}
	dropped, dropAll, err := parseCapabilities(drop)
	if err != nil {
		return nil, err
	}
	defaults, _, err := parseCapabilities(nomadCapabilities)
	if err != nil {
		return nil, err
	}

	if permitAll {
		permitted = 1<<len(capabilityNames) - 1
	}
	if refused := (added &^ permitted).numbers(); len(refused) > 0 {
		return nil, fmt.Errorf(`cannot add capability %q: this node does not allow it; list it in the agent's plugin "exec" { config { allow_caps } }`,
			capabilityNames[refused[0]])
	}
	switch {
	case dropAll && addAll:
		return permitted.numbers(), nil
	case dropAll:
		return added.numbers(), nil
	case addAll:
		return (permitted&^dropped | added).numbers(), nil
	}
	return (defaults&permitted&^dropped | added).numbers(), nil
}

// parseCapabilities returns the capabilities given by name, and whether "all" was among the names.
func parseCapabilities(names []string) (mask capabilityMask, all bool, err error) {
	for _, name := range names {
		short := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "cap_")
		if short == "all" {
			all = true
			continue
		}
		number := slices.Index(capabilityNames, short)
		if number < 0 {
			return 0, false, fmt.Errorf(`unknown capability %q; use a name from capabilities(7), such as "net_raw"`, name)
		}
		mask |= 1 << number
	}
	return mask, all, nil
}

func (m capabilityMask) numbers() []int {
	numbers := []int{}
	for number := range capabilityNames {
		if m&(1<<number) != 0 {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
