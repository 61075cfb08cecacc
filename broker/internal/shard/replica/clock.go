package replica

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue/wire"
)

// shardClock gives a leader the time for its entries. That is the time of day on which a majority
// agrees, unless this has gone back: the shard's time then runs on with elapsed time, and entries
// say how far ahead it is. So a timer is never shortened or stopped by a clock that is set back.
type shardClock struct {
	clock     clock.Clock
	timeOfDay func() clock.Range

	mu       sync.Mutex
	origin   time.Time // The shard's time when Elapsed was 0.
	ahead    time.Duration
	observed wire.Time
}

// observe takes the time of an entry that has just been applied, from which a new leader goes on.
func (c *shardClock) observe(entry wire.Time, leading bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry == c.observed {
		return
	}
	c.observed = entry
	// The entry is as old as its commit, which a leader must not lose again and again.
	if origin := time.UnixMilli(entry.Now).Add(-c.clock.Elapsed()); !leading || origin.After(c.origin) {
		c.origin, c.ahead = origin, time.Duration(entry.Ahead)*time.Millisecond
	}
}

// read returns the shard's time, and how far that is ahead of the time of day.
func (c *shardClock) read() (now time.Time, ahead time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	day := c.timeOfDay()
	elapsed := c.clock.Elapsed()
	now = c.origin.Add(elapsed)
	if now.Sub(day.AtLeast) <= clock.Tolerance {
		// The machine's time never goes back, so it waits out what little it was ahead.
		c.origin, c.ahead = day.AtLeast.Add(-elapsed), 0
		return day.AtLeast, 0
	}
	// Each fall has the machine visit its timers, so a small one is not passed on.
	if ahead := now.Sub(day.Nearest(now.Add(-c.ahead))); ahead > c.ahead || ahead < c.ahead-clock.Tolerance {
		c.ahead = ahead
	}
	return now, c.ahead
}

func (c *shardClock) now() time.Time {
	now, _ := c.read()
	return now
}

// stamp returns the time for an entry.
func (c *shardClock) stamp() wire.Time {
	now, ahead := c.read()
	return wire.Time{Now: now.UnixMilli(), Ahead: (ahead + time.Millisecond - 1).Milliseconds()}
}

// moved reports whether the time of day has caught up since the last entry, so that
// scheduled messages may be due sooner than the machine knows.
func (c *shardClock) moved() bool {
	ahead := c.stamp().Ahead
	c.mu.Lock()
	defer c.mu.Unlock()
	return ahead < c.observed.Ahead
}
