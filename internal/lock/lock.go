// Package lock has the locks that may be held across a wait for the disk, the network or a timer,
// or across taking another such lock. All others are those of package sync.
//
// Its waiters block on a channel. Under testing/synctest, time stands still while anyone waits
// for a sync.Mutex, so a holder that needs time to pass would hang a simulated cluster.
package lock

import "sync/atomic"

// Mutex is a sync.Mutex that serves its waiters in turn. The zero value is unlocked.
type Mutex struct {
	// claims counts the holder and the waiters.
	claims  atomic.Int32
	handoff atomic.Pointer[chan struct{}]
}

// Lock waits until the mutex is the caller's.
func (m *Mutex) Lock() {
	if m.claims.Add(1) != 1 {
		m.await()
	}
}

// TryLock takes the mutex only if it is free.
func (m *Mutex) TryLock() bool { return m.claims.CompareAndSwap(0, 1) }

// Unlock frees the mutex, or hands it to a waiter.
func (m *Mutex) Unlock() {
	if waiters := m.claims.Add(-1); waiters != 0 {
		m.handOver(waiters)
	}
}

func (m *Mutex) await() { <-m.channel() }

// handOver never blocks, because nobody can unlock again before the last handoff was received.
func (m *Mutex) handOver(waiters int32) {
	if waiters < 0 {
		panic("unlock of an unlocked mutex")
	}
	m.channel() <- struct{}{}
}

func (m *Mutex) channel() chan struct{} {
	if m.handoff.Load() == nil {
		m.handoff.CompareAndSwap(nil, new(make(chan struct{}, 1)))
	}
	return *m.handoff.Load()
}

// Once is a sync.Once for work that waits.
type Once struct {
	mu   Mutex
	done bool
}

// Do runs work if this is the first call. Every call returns only once that work has ended.
func (o *Once) Do(work func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.done {
		o.done = true
		work()
	}
}

// OnceValue returns a function that runs work at its first call, and always returns that result.
func OnceValue[T any](work func() T) func() T {
	var once Once
	var result T
	return func() T {
		once.Do(func() { result = work() })
		return result
	}
}
