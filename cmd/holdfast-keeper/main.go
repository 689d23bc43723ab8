// Command holdfast-keeper is the parent of every task. The agent starts it.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"holdfast/internal/keeper/gate"
	"holdfast/internal/keeper/server"
)

func init() {
	// Only here is the goroutine sure to be on the main thread.
	if isGate() {
		runtime.LockOSThread()
	}
}

func isGate() bool { return len(os.Args) == 2 && os.Args[1] == gate.Argument }

func main() {
	if isGate() {
		gate.Run()
	}
	log.SetFlags(0)
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		log.Fatal("usage: holdfast-keeper serve FOLDER\nThe holdfast agent starts this program itself.")
	}
	// Its heap is small, and its work is mostly system calls.
	debug.SetGCPercent(25)
	runtime.GOMAXPROCS(2)
	// Handled, not ignored: tasks would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := server.Serve(ctx, os.Args[2])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
