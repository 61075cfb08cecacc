// Package wake lets one goroutine tell others to look for themselves at what has changed.
package wake

import "sync"

// Signal wakes the one goroutine that receives from it. It stays raised until then.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Broadcast wakes any number of waiters, and costs little when there are none. The zero
// value is ready.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before reading what it
// guards, so that no change falls between the two.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise wakes all who have called Next.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
