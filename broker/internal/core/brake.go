package core

import "time"

const (
	// A backlog is measured by the time that the queue's consumers need for it.
	shortBacklog = 8 * time.Millisecond
	longBacklog  = 750 * time.Millisecond
	// brakedShare is what a braked publisher keeps of the rate that it had.
	brakedShare = 0.7
	// leastConsumedShare is what the consumers must manage of that rate. If they share processors
	// with the publisher, they then get enough of what it gives up.
	leastConsumedShare = 0.5
	// longestBraking is how long a backlog gets to become short.
	longestBraking = 2 * time.Second
	// rateMemory is about how far back a rate looks.
	rateMemory = 200 * time.Millisecond
	// burstAllowance is how much unused time a braked publisher may make up for.
	burstAllowance = 10 * time.Millisecond
)

// brake decides how long a flooding publisher waits, so that consumers which nearly keep up do
// keep up. Without it, a publisher that is a little quicker adds latency for as long as it runs.
// A backlog that is meant, because the consumers are absent, slow or far behind, is left alone.
type brake struct {
	free, consumed rate // Of the publisher while it need not wait, and of the queue's consumers.

	lookedAt  time.Time
	delivered uint64 // The queue's count at that time.
	published int    // Since then.
	waited    bool   // Since then.

	longSince time.Time // When the backlog was last short.
	on        bool
	next      time.Time // When the publisher may go on.
}

// rate is a moving average.
type rate struct{ count, seconds float64 }

func (r *rate) add(count float64, took time.Duration) {
	keep := float64(rateMemory) / float64(rateMemory+took)
	r.count, r.seconds = r.count*keep+count, r.seconds*keep+took.Seconds()
}

func (r *rate) perSecond() float64 { return r.count / max(r.seconds, 1e-9) }

// look takes the queue's counts.
func (b *brake) look(now time.Time, ready, delivered uint64) {
	took := now.Sub(b.lookedAt)
	if took > longBacklog || delivered < b.delivered {
		*b = brake{lookedAt: now, delivered: delivered, longSince: now}
		return
	}
	if b.consumed.add(float64(delivered-b.delivered), took); !b.waited {
		b.free.add(float64(b.published), took)
	}
	b.lookedAt, b.delivered, b.published, b.waited = now, delivered, 0, false
	consumed := b.consumed.perSecond()
	if float64(ready) <= consumed*shortBacklog.Seconds() {
		b.longSince = now
	}
	b.on = b.longSince.Before(now) && now.Sub(b.longSince) < longestBraking && float64(ready) < consumed*longBacklog.Seconds() &&
		b.free.count > 0 && consumed >= leastConsumedShare*b.free.perSecond()
}

// delay returns how long to wait after so many more messages.
func (b *brake) delay(now time.Time, messages int) time.Duration {
	if b.published += messages; !b.on || now.Sub(b.lookedAt) > rateMemory {
		return 0
	}
	if earliest := now.Add(-burstAllowance); b.next.Before(earliest) {
		b.next = earliest
	}
	b.next = b.next.Add(time.Duration(float64(messages) / (brakedShare * b.free.perSecond()) * float64(time.Second)))
	wait := b.next.Sub(now)
	if wait < time.Millisecond { // A timer cannot do less, so it is left to add up.
		return 0
	}
	b.waited = true
	return min(wait, longestFloodStride)
}
