package replica

import (
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	// The wait is half the time that a majority takes to answer, within these bounds. A
	// timer cannot do less than the first.
	shortestLinger, longestLinger = time.Millisecond, 5 * time.Millisecond
	// leastCommitToLinger is how long that must be, for a shared commit to be worth any wait.
	leastCommitToLinger = shortestLinger / 4
)

// linger keeps together the clients that each wait for their answer before they send more. They come
// back one by one, and the first would leave alone and make the rest wait out its commit. So after a
// commit, an entry that is not full waits for as many new items as were just answered, or a moment.
// A lone client is its own count, and never waits. The inbox's lock guards it.
type linger struct {
	items  int // That wait to be taken.
	wanted int
	until  time.Time
	timer  *time.Timer
	armed  bool
}

func (l *linger) expect(items int, commit time.Duration) {
	if commit < leastCommitToLinger || l.armed { // No item lingers twice.
		return
	}
	l.wanted, l.until = l.items+items, time.Now().Add(min(max(commit/2, shortestLinger), longestLinger))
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
