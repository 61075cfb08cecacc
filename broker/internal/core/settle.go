package core

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/wire"
)

// Settle ends a delivery or, with multiple, all that are unsettled up to it. With multiple,
// tag 0 stands for the newest. The queue hears of it at the next Flush.
func (s *Subscriber) Settle(tag uint64, multiple bool, outcome wire.Outcome) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.take(tag, multiple, func(d delivery) { s.finish(d, outcome) })
	s.shared.release()
	return err
}

// take is unackedList.takeTagged that lets others in while it works through many.
func (s *Subscriber) take(tag uint64, multiple bool, visit func(delivery)) error {
	if multiple && s.unacked.live > shard.Stride {
		if tag == 0 {
			tag = s.newestUnsettled() // More may be delivered meanwhile.
		}
		if _, known := s.unacked.find(tag); known {
			s.takeMostBefore(tag, visit)
		}
	}
	return s.unacked.takeTagged(tag, multiple, visit)
}

func (s *Subscriber) newestUnsettled() uint64 {
	for _, d := range slices.Backward(s.unacked.entries) {
		if d.consumer != nil {
			return d.tag
		}
	}
	return 0
}

// takeMostBefore takes the deliveries before a tag a stride at a time, until less than one is left.
func (s *Subscriber) takeMostBefore(tag uint64, visit func(delivery)) {
	for l := &s.unacked; l.head+shard.Stride < len(l.entries) && l.entries[l.head+shard.Stride].tag <= tag; {
		l.take(l.head, l.head+shard.Stride, visit)
		s.shared.release() // Or a new delivery would pass those that are held back.
		s.letOthersIn()
	}
}

// RequeueAll gives back every unsettled delivery. It calls then, which must act as a Sink's
// methods do, after the last of the old deliveries and before any that this makes room for.
func (s *Subscriber) RequeueAll(then func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.unacked.entries[s.unacked.head:]
	s.unacked = unackedList{}
	requeue := func(some []delivery) {
		for _, d := range some {
			if d.consumer != nil {
				s.finish(d, wire.Requeue)
			}
		}
	}
	first := min(len(old), shard.Stride)
	requeue(old[:first])
	s.settling.end()
	then() // New deliveries can come as soon as the lock is let go.
	for some := range slices.Chunk(old[first:], shard.Stride) {
		s.shared.release()
		s.letOthersIn()
		requeue(some)
	}
	s.settling.end()
	s.shared.release()
}

// finish settles a delivery that has left the unacked list.
func (s *Subscriber) finish(d delivery, outcome wire.Outcome) {
	c := d.consumer
	if outcome == wire.Ack {
		s.counts[c.kind].Acked++
	}
	if c.retired {
		return
	}
	if outcome == wire.Requeue && s.nacks.countAsFailures(s.session.core, c.queue.ID) {
		outcome = wire.RequeueFailed
	}
	if outcome.Requeues() {
		s.findPoll(c.queue.ID).recall() // The next get must find this message.
	}
	c.ahead.noteSettle(outcome)
	s.settling.extend(c, d.number, outcome)
	c.letGo()
}

// nackRule remembers its last answer, since one nack may cover a million deliveries.
type nackRule struct {
	queue    wire.ID
	failures bool
}

// countAsFailures goes by the queue's policies as they were at the first nack since the last Flush.
func (r *nackRule) countAsFailures(c *Core, id wire.ID) bool {
	if r.queue != id {
		q := c.State().QueueByID(id)
		*r = nackRule{id, q != nil && q.NackCountsAsFailure(c.settings.NackCountsAsFailure)}
	}
	return r.failures
}

// settleInOrder is for a subscriber that closes. It settles what several consumers and gets
// hold in the order in which the client got it, which a quorum queue keeps when it requeues.
func (s *Subscriber) settleInOrder(outcome wire.Outcome) {
	s.unstage()
	settle := func(d delivery) {
		if outcome == wire.Ack {
			s.counts[d.consumer.kind].Acked++
		}
		if !d.consumer.retired {
			s.settling.extend(d.consumer, d.number, outcome)
		}
	}
	s.takeMostBefore(s.lastTag, settle)
	s.unacked.takeAll(settle)
}

// stagedSettle is a settle that waits for its transaction's commit.
type stagedSettle struct {
	delivery
	outcome wire.Outcome
}

func (s *Subscriber) unstage() {
	if len(s.staged) == 0 {
		return
	}
	restored := make([]delivery, len(s.staged))
	for i, settle := range s.staged {
		restored[i] = settle.delivery
	}
	s.unacked.restore(restored)
	s.staged = nil
}

// settleRun gathers a consumer's adjoining deliveries that have one outcome, so
// that acking one by one costs the shard a single command.
type settleRun struct {
	consumer    *Consumer
	first, last uint64
	outcome     wire.Outcome
}

func (run *settleRun) extend(c *Consumer, number uint64, outcome wire.Outcome) {
	if run.consumer != c || run.outcome != outcome || run.last+1 != number {
		run.end()
		*run = settleRun{consumer: c, first: number, outcome: outcome}
	}
	run.last = number
}

// unpacedRuns is more than a client can send one by one between two flushes. One multiple settle
// makes that many if the deliveries of several consumers alternate.
const unpacedRuns = 16 << 10

// end hands the run to its link, which still has to be flushed.
func (run *settleRun) end() {
	if c := run.consumer; c != nil {
		if c.subscriber.runs++; c.subscriber.runs > unpacedRuns && c.remote != nil {
			c.link.Pace(c.queue.ID)
		}
		c.report(run.first, run.last, run.outcome)
		run.consumer = nil
	}
}

// report passes a settle on to the source. An ack that nothing waits for is left to share
// an fsync with another command.
func (c *Consumer) report(first, last uint64, outcome wire.Outcome) {
	c.source.Settle(first, last, outcome)
	c.noteSettled()
	if outcome == wire.Ack && c.ahead.acksCanWait(int(last-first+1)) {
		c.link.FlushSoon()
	} else {
		c.subscriber.links.add(c.link)
	}
}
