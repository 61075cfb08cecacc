package replica

import (
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	// The wait is half the time of a commit, within these bounds. A timer cannot do less than the first.
	shortestLinger, longestLinger = time.Millisecond, 5 * time.Millisecond
	// leastCommitToLinger is how long a commit must take, for sharing it to be worth any wait.
	leastCommitToLinger = shortestLinger / 10
	// A wait that only holds everybody up is waste, of which each commit makes up for half of its
	// own time. Beyond mostWaste, so many commits pass without any wait.
	mostWaste      = 2 * shortestLinger
	restAfterWaste = 128
)

// linger keeps together the clients that each wait for their answer before they send more. They come
// back one by one, and the first would leave alone and make the rest wait out its commit. So after a
// commit, a small entry waits for as many new items as were just answered, or a moment.
// A lone client is its own count, and never waits. The inbox's lock guards it.
type linger struct {
	items  int // That wait to be taken.
	wanted int
	until  time.Time
	timer  *time.Timer
	armed  bool

	ranOut bool // The last entry left before all that it waited for had come.
	waste  time.Duration
	rest   int
}

// expect is told how many items a commit is about to answer.
func (l *linger) expect(items int, commit time.Duration) {
	length := min(max(commit/2, shortestLinger), longestLinger)
	if l.ranOut && l.items == 0 { // Nothing came during the commit either, so all clients were in it.
		l.waste += length
	}
	if l.waste = max(0, l.waste-commit/2); l.waste > mostWaste {
		l.waste, l.rest = 0, restAfterWaste
	}
	if l.ranOut = false; l.rest > 0 {
		l.rest--
	} else if commit >= leastCommitToLinger && !l.armed { // No item waits twice.
		l.wanted, l.until = l.items+items, time.Now().Add(length)
	}
}

// add counts an item, and reports whether it is the last that was waited for.
func (l *linger) add() bool {
	l.items++
	return l.items == l.wanted
}

// holds reports whether to wait. If so, ready is raised when the moment has passed.
func (l *linger) holds(ready wake.Signal) bool {
	if l.items >= l.wanted {
		return false
	}
	left := time.Until(l.until)
	if left <= 0 || l.armed {
		l.ranOut = l.armed && left <= 0
		return left > 0
	}
	if l.armed = true; l.timer == nil {
		l.timer = time.AfterFunc(left, ready.Raise)
	} else {
		l.timer.Reset(left)
	}
	return true
}

// take ends the wait, and returns how many items came.
func (l *linger) take() (items int) {
	if l.armed {
		l.timer.Stop()
	}
	items, l.items, l.wanted, l.armed = l.items, 0, 0, false
	return items
}
