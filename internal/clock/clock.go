// Package clock is the time that users can observe: TTLs, delays, retention and
// timeouts. Tests replace it with a manual one. Raft and sockets use real time.
package clock

import "time"

// Clock tells the time and runs functions later.
type Clock interface {
	// Now is the wall clock, which may be wrong, and may be set at any moment.
	Now() time.Time
	// Elapsed is the time since some moment of this process's life. Setting the clock does not change it.
	Elapsed() time.Duration
	// AfterFunc calls f once d has elapsed. f must not block.
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a pending call of AfterFunc; its methods are those of time.Timer.
type Timer interface {
	Stop() bool
	Reset(d time.Duration) bool
}

// System is the machine's clock.
type System struct{}

// Now implements Clock.
func (System) Now() time.Time { return time.Now() }

var origin = time.Now()

// Elapsed implements Clock.
func (System) Elapsed() time.Duration { return time.Since(origin) }

// AfterFunc implements Clock.
func (System) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
