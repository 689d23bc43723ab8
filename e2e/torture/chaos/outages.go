package main

import (
	"sync"

	"holdfast/e2e/torture/watch"
	"holdfast/internal/promises"
)

// outages tells the checker of faults that may overlap. One ends only when a probe that began after its last cause has been answered.
type outages struct {
	watcher *watch.Watcher
	mu      sync.Mutex
	of      [promises.Starved]struct {
		down          bool
		causes, turns int
	}
}

// begin returns the function to call once the fault has been caused, and is no longer kept up.
func (o *outages) begin(fault promises.Fault) (release func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := &o.of[fault]
	if f.causes++; !f.down {
		f.down = true
		o.watcher.Add(promises.Began{Fault: fault})
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		f.causes--
		f.turns++
	}
}

// probe returns the function to call if the probe is answered.
func (o *outages) probe(fault promises.Fault) (answered func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := &o.of[fault]
	turn := f.turns
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if f.down && f.causes == 0 && f.turns == turn {
			f.down = false
			o.watcher.Add(promises.Ended{Fault: fault})
		}
	}
}
