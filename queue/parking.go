package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// rareReasons is only ever read. Its order is stored.
var rareReasons = [...]message.Reason{message.TooLarge, message.Unframeable, message.MaxLength}

// parking holds the messages that a queue cannot deliver and has no order to drop. They
// stay in their lanes under their ids, so they cost a bit each and expire as they would have.
// Its feed has no consumers: only an operator takes from it.
type parking struct {
	feed feed
	// byReason holds the ids that are parked for each of rareReasons. The rest passed the delivery limit.
	byReason [len(rareReasons)]seqset.Set
}

func (f *feed) isParking() bool { return f.queue.parking != nil && f == &f.queue.parking.feed }

// ownsMessages reports whether the feed's messages are the queue's own, to which its TTL
// and its dead-letter exchange apply.
func (f *feed) ownsMessages() bool { return f.isMain() || f.isParking() }

// park takes a message that is in none of the feed's places any more.
func (f *feed) park(r ref, reason message.Reason) {
	q := f.queue
	switch {
	case f == q.outbox:
		if _, ok := f.load(r.id); ok {
			q.parkCopy(q.machine.loaded, reason)
		}
		f.finish(r)
		return
	case q.stream != nil:
		f.consumerGroup().parked.Add(r.id.Seq())
	case f.deadline(&r) <= q.machine.now:
		f.kill(r, message.Expired)
		return
	default:
		q.parkInPlace(r, reason)
		if r.group != nil {
			f.passTurn(r.group)
		}
	}
	q.machine.notify(q, MessagesParked, reason)
}

// parkCopy parks a message that is not yet in the queue's lanes.
func (q *queue) parkCopy(msg message.Message, reason message.Reason) {
	m := q.machine
	if q.deleted {
		q.drop(message.NoTarget)
		return
	}
	var r ref
	q.main.store(&r, m.encode(&msg), &msg)
	q.parkInPlace(r, reason)
	m.notify(q, MessagesParked, reason)
}

func (q *queue) parkInPlace(r ref, reason message.Reason) {
	if q.parking == nil {
		q.parking = &parking{feed: q.newFeed()}
	}
	p := q.parking
	p.feed.wait(p.feed.openLevel(r.id.Slot()), &r)
	if i := slices.Index(rareReasons[:], reason); i >= 0 {
		p.byReason[i].Add(uint64(r.id))
	}
}

func (p *parking) reason(id wire.MessageID) message.Reason {
	for i, reason := range rareReasons {
		if p.byReason[i].Has(uint64(id)) {
			return reason
		}
	}
	return message.DeliveryLimit
}

// total counts what an operator has taken and may yet give back, too. p may be nil.
func (p *parking) total() (total tally) {
	if p != nil {
		total = p.feed.ready
		total.merge(p.feed.held)
	}
	return total
}

// parkedLane is a lane as the parking sees it: a message that leaves takes its reason along.
type parkedLane struct {
	*lane.Lane
	parking *parking
	slot    uint16
}

// ReleaseRange implements source.
func (l parkedLane) ReleaseRange(from, to uint64) {
	first, end := uint64(wire.NewMessageID(l.slot, from)), uint64(wire.NewMessageID(l.slot, to))
	for i := range rareReasons {
		ids := &l.parking.byReason[i]
		for id, ok := ids.Next(first); ok && id < end; id, ok = ids.Next(id) {
			ids.Remove(id)
		}
	}
	l.Lane.ReleaseRange(from, to)
}

func (p *parking) code(c *codec.Coder) {
	p.feed.code(c, nil)
	for i := range rareReasons {
		p.byReason[i].Code(c)
	}
}
