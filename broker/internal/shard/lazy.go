package shard

import "time"

// lazyInterval paces FlushSoon. A command that nothing waits for stays in the buffer for between
// one and two intervals, so that it can share an fsync with another command.
const lazyInterval = 4 * time.Millisecond

// lazyFlush times FlushSoon. It leaves its timer running when a flush makes it needless, since
// setting and stopping one for every message costs more wake-ups than it saves.
type lazyFlush struct {
	ring    func() // Calls tick.
	timer   *time.Timer
	running bool
	waiting bool // The open batch has such commands.
	ripe    bool // It will have had them for a whole interval at the next tick.
}

func (z *lazyFlush) request() {
	if !z.waiting {
		z.waiting, z.ripe = true, !z.running
	}
	if z.running {
		return
	}
	if z.running = true; z.timer == nil {
		z.timer = time.AfterFunc(lazyInterval, z.ring)
	} else {
		z.timer.Reset(lazyInterval)
	}
}

// tick reports whether it is time to flush.
func (z *lazyFlush) tick() (due bool) {
	if z.running = z.waiting && !z.ripe; z.running {
		z.ripe = true
		z.timer.Reset(lazyInterval)
		return false
	}
	due, z.waiting = z.waiting, false
	return due
}
