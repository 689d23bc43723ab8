package boltstore

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrNewer means that the file is in a format from a later release.
var ErrNewer = errors.New("it was written by a newer version of holdfast")

func newerError(what string, found, known uint64) error {
	return fmt.Errorf("%w (%s %d; this version reads %d): install that version again, or move the file away to start with an empty store",
		ErrNewer, what, found, known)
}

// errDamaged marks bytes that were read and are wrong. Only that sets a file
// aside; a failure to read never does.
var errDamaged = errors.New("the file is damaged")

func damagef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

// catchFaults turns bbolt's panics, and faults in its memory map, into *err.
// Use it as: defer catchFaults(&err)().
func catchFaults(err *error) func() {
	previous := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(previous)
		switch p := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			// This is also how a mapped file reports an I/O error.
			*err = fmt.Errorf("its mapped pages cannot be read: %v", p)
		default:
			*err = damagef("%v", p)
		}
	}
}
