// Package signals converts between signals and the names that job files and users give them.
package signals

import (
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// aliases are second names that Nomad accepts and package unix does not list.
var aliases = map[string]syscall.Signal{
	"SIGIOT":  unix.SIGIOT,
	"SIGPOLL": unix.SIGPOLL,
}

// Parse returns the named signal. The name may be in any case, with or without "SIG".
func Parse(name string) (syscall.Signal, error) {
	full := "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	if sig := unix.SignalNum(full); sig != 0 {
		return sig, nil
	}
	if sig, ok := aliases[full]; ok {
		return sig, nil
	}
	return 0, fmt.Errorf("unknown signal %q; use a name such as SIGTERM, SIGINT or SIGHUP", name)
}

// Name returns a signal's name, such as "SIGTERM", or "signal 40" for one that has none.
func Name(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", int(sig))
}
