package clock

import (
	"slices"
	"sync"
	"time"
)

// Manual is a Clock that moves only when told to.
type Manual struct {
	mu      sync.Mutex
	now     time.Time
	pending map[*manualTimer]time.Time
}

// NewManual returns a clock that stands at start.
func NewManual(start time.Time) *Manual {
	return &Manual{now: start, pending: map[*manualTimer]time.Time{}}
}

// Now implements Clock.
func (m *Manual) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// AfterFunc implements Clock.
func (m *Manual) AfterFunc(d time.Duration, f func()) Timer {
	t := &manualTimer{clock: m, call: f}
	t.Reset(d)
	return t
}

// Advance jumps ahead by d, then runs the timers that are due, earliest first.
func (m *Manual) Advance(d time.Duration) {
	m.mu.Lock()
	m.now = m.now.Add(d)
	var due []*manualTimer
	for t, at := range m.pending {
		if !at.After(m.now) {
			due = append(due, t)
		}
	}
	slices.SortFunc(due, func(a, b *manualTimer) int { return m.pending[a].Compare(m.pending[b]) })
	for _, t := range due {
		delete(m.pending, t)
	}
	m.mu.Unlock()
	for _, t := range due {
		t.call()
	}
}

type manualTimer struct {
	clock *Manual
	call  func()
}

func (t *manualTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	_, active := t.clock.pending[t]
	delete(t.clock.pending, t)
	return active
}

func (t *manualTimer) Reset(d time.Duration) bool {
	active := t.Stop()
	if d <= 0 {
		go t.call()
		return active
	}
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.clock.pending[t] = t.clock.now.Add(d)
	return active
}
