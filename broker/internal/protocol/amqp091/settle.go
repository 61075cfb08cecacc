package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue"
)

// settleRun gathers a consumer's adjoining deliveries that have one outcome, so
// that acking one by one costs the shard a single command.
type settleRun struct {
	consumer    *consumer
	first, last uint64
	outcome     queue.Outcome
}

// settle carries out an ack, a nack or a reject.
func (ch *channel) settle(tag uint64, multiple bool, outcome queue.Outcome) error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	from, end := ch.unacked.head, len(ch.unacked.entries)
	if tag != 0 || !multiple {
		at, found := ch.unacked.find(tag)
		if !found {
			return amqp.Errorf(amqp.PreconditionFailed, "unknown delivery tag %d", tag)
		}
		if end = at + 1; !multiple {
			from = at
		}
	}
	ch.unacked.take(from, end, func(d delivery) {
		if ch.tx != nil {
			ch.tx.settles = append(ch.tx.settles, stagedSettle{d, outcome})
		} else {
			ch.finishDelivery(d, outcome)
		}
	})
	ch.releaseHeld()
	return nil
}

func (ch *channel) recover(requeue, answer bool) error {
	if !requeue {
		return amqp.Errorf(amqp.NotImplemented, "requeue=false")
	}
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.unacked.take(ch.unacked.head, len(ch.unacked.entries), func(d delivery) { ch.finishDelivery(d, queue.Requeue) })
	ch.endSettleRun()
	if answer {
		ch.sendLocked(&amqp.BasicRecoverOK{})
	}
	ch.releaseHeld()
	return nil
}

// requeueInOrder gives back what several consumers and gets hold in the order
// that the client got it, which a quorum queue then keeps. It needs the lock.
func (ch *channel) requeueInOrder(outcome queue.Outcome) {
	if ch.tx != nil {
		ch.unstageSettles()
	}
	ch.unacked.take(ch.unacked.head, len(ch.unacked.entries), func(d delivery) {
		if !d.consumer.retired {
			ch.extendSettleRun(d.consumer, d.number, outcome)
		}
	})
}

// finishDelivery settles a delivery that has left the unacked list. It needs the lock.
func (ch *channel) finishDelivery(d delivery, outcome queue.Outcome) {
	cons := d.consumer
	if outcome == queue.Ack {
		ch.tally.kinds[cons.kind].Acked++
	}
	if cons.retired {
		return
	}
	if outcome == queue.Requeue && cons.nackCountsAsFailure() {
		outcome = queue.RequeueFailed
	}
	cons.noteSettle(outcome)
	ch.extendSettleRun(cons, d.number, outcome)
	if cons.unsettled--; cons.pooled {
		ch.global.used--
	}
	cons.retireIfSpent()
}

// nackCountsAsFailure goes by the queue's policies as they are now.
func (cons *consumer) nackCountsAsFailure() bool {
	s := cons.channel.conn.server
	q := s.core.State().QueueByID(cons.queue.ID)
	return q != nil && q.NackCountsAsFailure(s.settings.NackCountsAsFailure)
}

func (ch *channel) extendSettleRun(cons *consumer, number uint64, outcome queue.Outcome) {
	run := &ch.settling
	if run.consumer != cons || run.outcome != outcome || run.last+1 != number {
		ch.endSettleRun()
		*run = settleRun{consumer: cons, first: number, outcome: outcome}
	}
	run.last = number
}

// endSettleRun hands the run to its link, which still has to be flushed. It needs the lock.
func (ch *channel) endSettleRun() {
	if run := &ch.settling; run.consumer != nil {
		run.consumer.report(run.first, run.last, run.outcome)
		run.consumer = nil
	}
}

// report passes a settle on to the feed. It needs the lock.
func (cons *consumer) report(first, last uint64, outcome queue.Outcome) {
	cons.feed.Settle(first, last, outcome)
	if outcome == queue.Ack && cons.canWait(int(last-first+1)) {
		cons.link.FlushSoon()
	} else {
		cons.channel.conn.links.add(cons.link)
	}
}
