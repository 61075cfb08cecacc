package budget

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
)

// Pool counts the bytes of one kind of use. A cache calls Add, and evicts while Over. Work that
// ends by itself calls Acquire. Every byte goes back with Release.
type Pool struct {
	limit, used atomic.Int64
	waiting     atomic.Int32 // The length of queue, or more. It spares Release the lock.
	measure     atomic.Pointer[func() int64]

	mu    sync.Mutex
	queue list.List // Of *waiter.
}

type waiter struct {
	bytes   int64
	granted chan struct{}
}

// NewPool returns a pool that is part of no budget.
func NewPool(limit int64) *Pool {
	p := new(Pool)
	p.limit.Store(limit)
	return p
}

// Limit returns the pool's size.
func (p *Pool) Limit() int64 { return p.limit.Load() }

// Used returns the bytes that are taken. They can exceed the limit.
func (p *Pool) Used() int64 { return p.used.Load() }

// Measure adds to the pool's readings what a part counts, and keeps to the limit, by itself.
func (p *Pool) Measure(used func() int64) { p.measure.Store(&used) }

// Free returns the bytes that are left.
func (p *Pool) Free() int64 { return max(0, p.Limit()-p.Used()) }

// Over reports whether nothing is left.
func (p *Pool) Over() bool { return p.Used() >= p.Limit() }

// Crowded reports whether more than half is taken. Nobody may then begin to wait for a client
// with bytes in hand, so that stuck clients leave the other half to those that move.
func (p *Pool) Crowded() bool { return p.Used() > p.Limit()/2 }

// Allowance returns how much one client may keep for as long as it likes: half of what is left
// before the pool is crowded. So those who hold most are stopped first.
func (p *Pool) Allowance() int64 { return max(0, p.Limit()/2-p.Used()) / 2 }

// Add counts bytes whether or not there is room. With a negative number it is Release.
func (p *Pool) Add(bytes int64) {
	if bytes == 0 {
		return
	}
	if p.used.Add(bytes); bytes < 0 && p.waiting.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.grant()
	}
}

// Release gives bytes back.
func (p *Pool) Release(bytes int64) { p.Add(-bytes) }

// TryTake takes bytes if they fit, and nobody waits for them.
func (p *Pool) TryTake(bytes int64) bool { return p.takeBelow(p.Limit()-bytes+1, bytes) }

// TryAcquire is Acquire that reports false instead of waiting.
func (p *Pool) TryAcquire(bytes int64) bool { return p.takeBelow(p.Limit(), bytes) }

func (p *Pool) takeBelow(bound, bytes int64) bool {
	for used := p.Used(); used < bound && p.waiting.Load() == 0; used = p.Used() {
		if p.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
	return false
}

// Acquire waits, in order of arrival, until the pool is not Over, and then takes bytes whether or
// not they fit. So any size can pass, and the limit is exceeded by one taker at most. The caller
// must hold nothing else of this pool. After an error, which is that of ctx, nothing is taken.
func (p *Pool) Acquire(ctx context.Context, bytes int64) error {
	if p.TryAcquire(bytes) {
		return nil
	}
	w := &waiter{bytes, make(chan struct{})}
	p.mu.Lock()
	p.waiting.Add(1)
	place := p.queue.PushBack(w)
	p.grant() // A release may have come before the count was raised.
	p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-w.granted:
		p.used.Add(-bytes)
	default:
		p.queue.Remove(place)
		p.waiting.Add(-1)
	}
	p.grant()
	return ctx.Err()
}

func (p *Pool) grant() {
	for p.queue.Len() > 0 && !p.Over() {
		w := p.queue.Remove(p.queue.Front()).(*waiter)
		p.used.Add(w.bytes)
		p.waiting.Add(-1)
		close(w.granted)
	}
}

// Account is one holder's part of a pool, for a holder that knows its total rather than each
// change. It is not safe for concurrent use.
type Account struct {
	Pool *Pool
	held int64
}

// Held returns the bytes that the account has taken.
func (a *Account) Held() int64 { return a.held }

// Set makes the account hold so many bytes, whether or not there is room.
func (a *Account) Set(bytes int64) {
	if bytes != a.held {
		a.Pool.Add(bytes - a.held)
		a.held = bytes
	}
}

// Adopt makes the account answer for bytes that were taken from its pool directly.
func (a *Account) Adopt(bytes int64) { a.held += bytes }
