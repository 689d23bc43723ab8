package mailbox

import (
	"slices"
	"testing"
	"time"
)

func TestPutNeedsNoReader(t *testing.T) {
	box := New[int]()
	if len(box.Ready()) > 0 {
		t.Error("a new box is ready")
	}
	for i := range 3 {
		box.Put(i)
	}
	if first, second := box.Take(), box.Take(); !slices.Equal(first, []int{0, 1, 2}) || len(second) > 0 {
		t.Errorf("took %v, then %v", first, second)
	}
}

func TestEveryItemArrivesOnceInItsSendersOrder(t *testing.T) {
	const senders, each = 8, 5000
	type item struct{ sender, number int }
	box := New[item]()
	for sender := range senders {
		go func() {
			for number := range each {
				box.Put(item{sender, number})
			}
		}()
	}
	var next [senders]int
	for taken := 0; taken < senders*each; {
		select {
		case <-box.Ready():
		case <-time.After(time.Minute):
			t.Fatalf("no wake-up after %d items", taken)
		}
		for _, got := range box.Take() {
			if got.number != next[got.sender] {
				t.Fatalf("got %+v, want number %d", got, next[got.sender])
			}
			next[got.sender]++
			taken++
		}
	}
}
