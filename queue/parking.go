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
// Its dispatcher has no consumers: only an operator takes from it.
type parking struct {
	dispatcher dispatcher
	// byReason holds the ids that are parked for each of rareReasons. The rest passed the delivery limit.
	byReason [len(rareReasons)]seqset.Set
}

func (d *dispatcher) isParking() bool {
	return d.queue.parking != nil && d == &d.queue.parking.dispatcher
}

// ownsMessages reports whether the dispatcher's messages are the queue's own, to which its TTL
// and its dead-letter exchange apply.
func (d *dispatcher) ownsMessages() bool { return d.isMain() || d.isParking() }

// park takes a message that is in none of the dispatcher's places any more.
func (d *dispatcher) park(r ref, reason message.Reason) {
	q := d.queue
	switch {
	case d == q.outbox:
		if _, ok := d.load(r.id); ok {
			defer d.beginCopy(r.id).EndCopies()
			q.parkCopy(q.machine.loaded, reason)
		}
		d.finish(r)
		return
	case q.stream != nil:
		d.consumerGroup().parked.Add(r.id.Seq())
	case d.deadline(&r) <= q.machine.now:
		d.kill(r, message.Expired)
		return
	default:
		q.parkInPlace(r, reason)
		if r.group != nil {
			d.passTurn(r.group)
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
		q.parking = &parking{dispatcher: q.newDispatcher()}
	}
	p := q.parking
	p.dispatcher.wait(p.dispatcher.openLevel(r.id.Slot()), &r)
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
func (p *parking) total() tally {
	if p == nil {
		return tally{}
	}
	return p.dispatcher.ready.plus(p.dispatcher.held)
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
	p.dispatcher.code(c, nil)
	for i := range rareReasons {
		p.byReason[i].Code(c)
	}
}
