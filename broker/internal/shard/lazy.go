package shard

import "time"

// lazyInterval is how long commands that are in no hurry wait for company: between
// one and two of these.
const lazyInterval = 4 * time.Millisecond

// lazyFlush leaves its timer running when a flush makes it needless, since setting and
// stopping one for every message costs more wake-ups than it saves.
type lazyFlush struct {
	timer   *time.Timer
	running bool
	waiting bool // The open batch has such commands.
	ripe    bool // And had them at the last tick.
}

// FlushSoon is Flush for commands that nothing waits for, such as the acks of a
// consumer with room to spare. They ride on the next batch, which saves an fsync on
// every member.
func (l *Link) FlushSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	z := &l.lazy
	if !z.waiting {
		z.waiting, z.ripe = true, !z.running
	}
	if z.running {
		return
	}
	if z.running = true; z.timer == nil {
		z.timer = time.AfterFunc(lazyInterval, l.lazyTick)
	} else {
		z.timer.Reset(lazyInterval)
	}
}

func (l *Link) lazyTick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	z := &l.lazy
	if z.running = z.waiting && !z.ripe; z.running {
		z.ripe = true
		z.timer.Reset(lazyInterval)
	} else if z.waiting {
		z.waiting = false
		l.flush()
	}
}
