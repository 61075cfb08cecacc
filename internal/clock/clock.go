// Package clock is the time that users can observe: TTLs, delays, retention and
// timeouts. Tests replace it with a manual one. Raft and sockets use real time.
package clock

import "time"

// Clock tells the time and runs functions later.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f after d. f must not block.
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

// AfterFunc implements Clock.
func (System) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
