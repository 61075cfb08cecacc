package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// asideMessage has left its level and is not held: it came back from a consumer, or
// its group's turn has passed to it.
type asideMessage struct {
	ref
	order uint64 // Among the ready ones; ties go by id.
	due   int64  // When its delay ends; 0 if it is ready.
	wake  int64  // The earlier of due and its deadline.

	returnedPosition, timedPosition int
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
	} else {
		d.delayed.add(a.size)
	}
	d.queue.wakeBy(a.wake)
	d.markDirty()
}

func (d *dispatcher) indexAside(a *asideMessage) {
	if d.aside == nil {
		d.aside = map[wire.MessageID]*asideMessage{}
	}
	d.aside[a.id] = a
	if a.due == 0 {
		d.returned.push(inReturnOrder{a})
	}
	d.retime(a)
}

func (d *dispatcher) retime(a *asideMessage) {
	if a.timedPosition != 0 {
		d.timed.remove(a.timedPosition)
	}
	if a.wake = d.deadline(&a.ref); a.due != 0 {
		a.wake = min(a.wake, a.due)
	}
	if a.wake != never {
		d.timed.push(inWakeOrder{a})
	}
}

func (d *dispatcher) takeAside(a *asideMessage) ref {
	if delete(d.aside, a.id); len(d.aside) == 0 {
		d.aside = nil // A map never shrinks.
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
	return a.ref
}

// wakeAside ends the delays that are over, and expires what is overdue.
func (d *dispatcher) wakeAside() {
	for len(d.timed) > 0 && d.queue.due(d.timed[0].wake) {
		if r := d.takeAside(d.timed[0].asideMessage); d.deadline(&r) <= d.queue.machine.now {
			d.kill(r, message.Expired)
		} else {
			d.setAside(r, 0)
		}
	}
}
