// Package mailbox is a queue whose senders never wait.
package mailbox

import "sync"

// Box holds items in order until its one reader takes them. Senders must bound what they put.
type Box[T any] struct {
	ready chan struct{}

	mu    sync.Mutex
	items []T
}

// New returns an empty Box.
func New[T any]() *Box[T] { return &Box[T]{ready: make(chan struct{}, 1)} }

// Put adds an item.
func (b *Box[T]) Put(item T) {
	b.mu.Lock()
	b.items = append(b.items, item)
	b.mu.Unlock()
	b.Signal()
}

// Signal wakes the reader, and adds nothing.
func (b *Box[T]) Signal() {
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// Ready yields a value after one or more calls of Put.
func (b *Box[T]) Ready() <-chan struct{} { return b.ready }

// Take empties the box.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = nil
	return items
}
