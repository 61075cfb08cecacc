package core

import "time"

const (
	// A trial lasts for at least so many steps and so long. A short burst gains little from
	// read-ahead, and one quick step says little about the next.
	trialSteps    = 16
	shortestTrial = 20 * time.Millisecond
	// leastReadAhead is the smallest grant. A client that needs fewer messages gets none.
	leastReadAhead = 2
)

// trial finds out how quickly a client would work through a backlog if it never had to wait for
// its queue. Its rate does not show that, because the waiting may be most of its time.
// Times are those of clock.Clock.Elapsed.
type trial struct {
	steps               int
	began               time.Duration
	waiting             bool
	waitingSince, spent time.Duration
}

// step notes that the client wants another message. At the end of the trial it returns how many
// to read ahead at first, which is 0 for a slow client, and starts afresh.
func (t *trial) step(now time.Duration) (size int, over bool) {
	if t.steps == 0 {
		*t = trial{began: now}
	}
	if t.steps++; !t.waiting {
		t.waiting, t.waitingSince = true, now
	}
	if t.steps <= trialSteps || now-t.began < shortestTrial {
		return 0, false
	}
	working, steps := max(t.waitingSince-t.began-t.spent, 1), t.steps-1
	*t = trial{}
	if size = int(min(time.Duration(steps)*paceInterval/working, time.Duration(min(steps, mostReadAhead)))); size < leastReadAhead {
		size = 0
	}
	return size, true
}

// served notes that the client has all that it may have.
func (t *trial) served(now time.Duration) {
	if t.waiting {
		t.waiting, t.spent = false, t.spent+now-t.waitingSince
	}
}
