package queue

import (
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// asideMessage has left its level and is not held: it came back from a consumer, or
// its group's turn has passed to it.
type asideMessage struct {
	ref
	order uint64 // Among the ready ones; ties go by id.
	due   int64  // When its delay ends; 0 if it is ready.
	wake  int64  // The earlier of due and its deadline. See retime.

	returnedPosition, timedPosition int
}

// asideIDs has the messages that are aside in order of id, and so each level's in order of arrival.
type asideIDs struct{ ready, delayed seqset.Set }

func (ids *asideIDs) setOf(a *asideMessage) *seqset.Set {
	if a.due == 0 {
		return &ids.ready
	}
	return &ids.delayed
}

// nextAside returns the first message aside from that id on, or nil.
func (d *dispatcher) nextAside(from wire.MessageID) *asideMessage {
	if d.asideIDs == nil {
		return nil
	}
	id, found := d.asideIDs.ready.Next(uint64(from))
	if delayed, ok := d.asideIDs.delayed.Next(uint64(from)); ok && (!found || delayed < id) {
		id, found = delayed, true
	}
	if !found {
		return nil
	}
	return d.aside[wire.MessageID(id)]
}

// oldestAside returns the first of a level's messages that are aside, or nil.
func (l *level) oldestAside() *asideMessage {
	if a := l.dispatcher.nextAside(wire.NewMessageID(l.slot, 0)); a != nil && a.id.Slot() == l.slot {
		return a
	}
	return nil
}

type inReturnOrder struct{ *asideMessage }

func (a inReturnOrder) before(b inReturnOrder) bool {
	return a.order < b.order || a.order == b.order && a.id < b.id
}

func (a inReturnOrder) place(position int) { a.returnedPosition = position }

type inWakeOrder struct{ *asideMessage }

func (a inWakeOrder) before(b inWakeOrder) bool {
	return a.wake < b.wake || a.wake == b.wake && a.id < b.id
}

func (a inWakeOrder) place(position int) { a.timedPosition = position }

// setAside makes a message ready again, at once or, if due is not 0, then. A quorum
// queue serves them in the order of return, and the others in the order of arrival.
func (d *dispatcher) setAside(r ref, due int64) {
	a := &asideMessage{ref: r, due: due}
	if d.isMain() && d.queue.config.Kind == wire.Quorum {
		a.order = d.queue.machine.nextCount()
	}
	d.putAside(a)
}

func (d *dispatcher) putAside(a *asideMessage) {
	d.indexAside(a)
	if a.due == 0 {
		d.ready.add(a.size)
		d.noteArrival(&a.ref)
		d.noteReturn()
	} else {
		d.delayed.add(a.size)
	}
	d.queue.wakeBy(min(a.wake, d.deadline(&a.ref)))
	d.markDirty()
}

func (d *dispatcher) indexAside(a *asideMessage) {
	if d.aside == nil {
		d.aside, d.asideIDs = map[wire.MessageID]*asideMessage{}, new(asideIDs)
	}
	d.savingAside.BeforeChange(a.id)
	d.aside[a.id] = a
	d.asideIDs.setOf(a).Add(uint64(a.id))
	if a.due == 0 {
		d.returned.push(inReturnOrder{a})
	}
	d.retime(a)
}

func (d *dispatcher) retimeAll() {
	for _, a := range d.aside {
		d.retime(a)
	}
}

// retime leaves the queue's TTL to expireAside from feature.Safekeeping on, so that a policy
// which changes it need not touch each message.
func (d *dispatcher) retime(a *asideMessage) {
	if a.timedPosition != 0 {
		d.timed.remove(a.timedPosition)
	}
	if a.wake = a.ownDeadline(); !d.queue.machine.safekeeping() {
		a.wake = d.deadline(&a.ref)
	}
	if a.due != 0 {
		a.wake = min(a.wake, a.due)
	}
	if a.wake != never {
		d.timed.push(inWakeOrder{a})
	}
}

func (d *dispatcher) takeAside(a *asideMessage) ref {
	d.queue.machine.charge(costOfStep)
	d.savingAside.BeforeChange(a.id)
	d.asideIDs.setOf(a).Remove(uint64(a.id))
	if delete(d.aside, a.id); len(d.aside) == 0 {
		d.aside, d.asideIDs = nil, nil // A map never shrinks.
	}
	if a.timedPosition != 0 {
		d.timed.remove(a.timedPosition)
	}
	if a.due == 0 {
		d.returned.remove(a.returnedPosition)
		d.ready.remove(a.size)
	} else {
		d.delayed.remove(a.size)
	}
	a.group = d.groupOf(&a.ref)
	return a.ref
}

// wakeAside ends the delays that are over, and expires what is overdue.
func (d *dispatcher) wakeAside() {
	if ttl := d.queue.config.MessageTTL; ttl.Set && d.ownsMessages() && d.queue.machine.safekeeping() {
		d.expireAside(ttl.Value)
	}
	for len(d.timed) > 0 && d.queue.due(d.timed[0].wake) {
		if r := d.takeAside(d.timed[0].asideMessage); d.deadline(&r) <= d.queue.machine.now {
			d.kill(r, message.Expired)
		} else {
			d.setAside(r, 0)
		}
	}
}

// expireAside applies the queue's own TTL, under which a level expires in order.
func (d *dispatcher) expireAside(ttl int64) {
	for _, l := range d.levels {
		for a := l.oldestAside(); a != nil && d.queue.due(a.arrived+ttl); a = l.oldestAside() {
			d.kill(d.takeAside(a), message.Expired)
		}
	}
}
