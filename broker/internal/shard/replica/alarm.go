package replica

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// maxAlarmMillis bounds a wait, which could otherwise overflow a Duration.
const maxAlarmMillis = int64(24 * time.Hour / time.Millisecond)

// alarm rings at the earliest time that it was set to. Ringing early costs only
// an empty entry, so it is never put back, and a busy shard rarely touches it.
type alarm struct {
	clock *shardClock
	ring  func()

	mu    sync.Mutex
	timer clock.Timer
	at    int64 // Unix milliseconds; 0 if not set.
}

func (a *alarm) set(at int64) {
	if !a.arm(at) {
		a.ring()
	}
}

// arm reports false if the time has come already.
func (a *alarm) arm(at int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at != 0 && a.at <= at {
		return true
	}
	a.clear()
	if now := a.clock.now(); at > now.UnixMilli() {
		a.at = min(at, now.UnixMilli()+maxAlarmMillis)
		a.timer = a.clock.clock.AfterFunc(time.UnixMilli(a.at).Sub(now), a.fire)
		// The clock may have jumped between the reading and the timer's start.
		if a.at > a.clock.now().UnixMilli() {
			return true
		}
		a.clear()
	}
	return false
}

// check rings if the time has come by a jump of the clock, which timers do not notice.
func (a *alarm) check() {
	a.mu.Lock()
	at := a.at
	a.mu.Unlock()
	if at != 0 && (at <= a.clock.now().UnixMilli() || a.clock.moved()) {
		a.fire()
	}
}

func (a *alarm) fire() {
	a.stop()
	a.ring()
}

func (a *alarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clear()
}

func (a *alarm) clear() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer, a.at = nil, 0
}
