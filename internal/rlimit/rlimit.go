// Package rlimit has the kernel end a process that runs away.
package rlimit

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Confine lets this process map so many more bytes, and use so much CPU time in all.
func Confine(bytes uint64, cpu time.Duration) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	// Go has reserved far more address space than it uses.
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	return errors.Join(
		lower(unix.RLIMIT_AS, pages*uint64(os.Getpagesize())+bytes),
		lower(unix.RLIMIT_CPU, uint64(cpu/time.Second)),
		lower(unix.RLIMIT_CORE, 0),
	)
}

func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	to = min(to, limit.Cur)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: to})
}
