// Package pace is how the node, the liaison and the scheduler tell the time, wait, and work side by side.
// They use no go statement, blocking select or timer of their own, so that the simulation can
// run them one step at a time, in an order and at times that follow from a seed.
package pace

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"time"
)

// Source provides time, concurrency and chance. Its methods are described at the functions of the same names.
type Source interface {
	Now() time.Time
	AfterFunc(delay time.Duration, f func()) Timer
	WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc)
	Go(f func())
	Select(channels [3]<-chan struct{}) int
	Jitter() float64
	Seed() [32]byte
}

// Timer is a call that is yet to be made.
type Timer interface{ Stop() bool }

var source Source = machine{}

// Use replaces the source for the whole process. It is for the simulation alone.
func Use(s Source) { source = s }

// Now is time.Now.
func Now() time.Time { return source.Now() }

// AfterFunc is time.AfterFunc, for an f that does not block.
func AfterFunc(delay time.Duration, f func()) Timer { return source.AfterFunc(delay, f) }

// WithTimeout is context.WithTimeout.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return source.WithTimeout(ctx, timeout)
}

// Go is the go statement.
func Go(f func()) { source.Go(f) }

// Select receives from one of up to three channels, and returns its place among them.
func Select(channels ...<-chan struct{}) int {
	var cases [3]<-chan struct{}
	copy(cases[:], channels)
	return source.Select(cases)
}

// Jitter is a random number from 0 to 1.
func Jitter() float64 { return source.Jitter() }

// Seed is for a generator whose numbers must not repeat those of any other.
func Seed() [32]byte { return source.Seed() }

// Sooner returns the time that comes first, where zero is never. It goes by how far each is from now,
// since a time with a monotonic reading and one without compare wrongly once the wall clock has been set.
func Sooner(a, b, now time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Sub(now) < a.Sub(now) {
		return b
	}
	return a
}

// Await receives from the channel. It returns false if ctx ends first.
func Await(ctx context.Context, channel <-chan struct{}) bool {
	return Select(channel, ctx.Done()) == 0
}

// AwaitFor is Await that also returns true when the limit has passed.
func AwaitFor(ctx context.Context, channel <-chan struct{}, limit time.Duration) bool {
	passed := make(chan struct{})
	defer AfterFunc(limit, func() { close(passed) }).Stop()
	return Select(ctx.Done(), channel, passed) != 0
}

// Sleep returns false if ctx ends first.
func Sleep(ctx context.Context, delay time.Duration) bool { return AwaitFor(ctx, nil, delay) }

// Slots limit how many do something at once.
type Slots chan struct{}

// NewSlots returns that many free slots.
func NewSlots(count int) Slots {
	slots := make(Slots, count)
	for range count {
		slots.Free()
	}
	return slots
}

// Take waits for a slot. It returns false if ctx ends first.
func (s Slots) Take(ctx context.Context) bool { return Await(ctx, s) }

// Free gives a slot back.
func (s Slots) Free() { s <- struct{}{} }

// All does the work, at most limit at a time, and returns when all is done.
func All(limit int, work []func()) {
	if len(work) == 1 {
		work[0]()
		return
	}
	done := make(chan struct{}, len(work))
	for i, f := range work {
		if i >= limit {
			Select(done)
		}
		Go(func() {
			f()
			done <- struct{}{}
		})
	}
	for range min(limit, len(work)) {
		Select(done)
	}
}

type machine struct{}

func (machine) Now() time.Time  { return time.Now() }
func (machine) Go(f func())     { go f() }
func (machine) Jitter() float64 { return mathrand.Float64() }

func (machine) AfterFunc(delay time.Duration, f func()) Timer { return time.AfterFunc(delay, f) }

func (machine) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeout)
}

func (machine) Select(channels [3]<-chan struct{}) int {
	select {
	case <-channels[0]:
		return 0
	case <-channels[1]:
		return 1
	case <-channels[2]:
		return 2
	}
}

func (machine) Seed() (seed [32]byte) {
	_, _ = rand.Read(seed[:]) // never fails
	return seed
}
