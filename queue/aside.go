package queue

import (
	"cmp"
	"maps"
	"slices"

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
func (f *feed) setAside(r ref, due int64) {
	a := &asideMessage{ref: r, due: due}
	if f.isMain() && f.queue.config.Kind == wire.Quorum {
		a.order = f.queue.machine.nextCount()
	}
	f.putAside(a)
}

func (f *feed) putAside(a *asideMessage) {
	f.indexAside(a)
	if a.due == 0 {
		f.ready.add(a.size)
	} else {
		f.delayed.add(a.size)
	}
	f.queue.wakeBy(a.wake)
	f.markDirty()
}

func (f *feed) indexAside(a *asideMessage) {
	if f.aside == nil {
		f.aside = map[wire.MessageID]*asideMessage{}
	}
	f.aside[a.id] = a
	if a.due == 0 {
		f.returned.push(inReturnOrder{a})
	}
	f.retime(a)
}

func (f *feed) retime(a *asideMessage) {
	if a.timedPosition != 0 {
		f.timed.remove(a.timedPosition)
	}
	if a.wake = f.deadline(&a.ref); a.due != 0 {
		a.wake = min(a.wake, a.due)
	}
	if a.wake != never {
		f.timed.push(inWakeOrder{a})
	}
}

func (f *feed) takeAside(a *asideMessage) ref {
	if delete(f.aside, a.id); len(f.aside) == 0 {
		f.aside = nil // A map never shrinks.
	}
	if a.timedPosition != 0 {
		f.timed.remove(a.timedPosition)
	}
	if a.due == 0 {
		f.returned.remove(a.returnedPosition)
		f.ready.remove(a.size)
	} else {
		f.delayed.remove(a.size)
	}
	return a.ref
}

func (f *feed) sortedAside() []*asideMessage {
	return slices.SortedFunc(maps.Values(f.aside), func(a, b *asideMessage) int { return cmp.Compare(a.id, b.id) })
}

// wakeAside ends the delays that are over, and expires what is overdue.
func (f *feed) wakeAside() {
	for len(f.timed) > 0 && f.queue.due(f.timed[0].wake) {
		if r := f.takeAside(f.timed[0].asideMessage); f.deadline(&r) <= f.queue.machine.now {
			f.kill(r, message.Expired)
		} else {
			f.setAside(r, 0)
		}
	}
}
