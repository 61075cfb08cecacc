package queue

import "github.com/warrenmq/warren/queue/wire"

// use restarts the x-expires clock.
func (q *queue) use() {
	q.lastUsed = q.machine.now
	if q.config.Expires > 0 {
		q.wakeBy(q.lastUsed + q.config.Expires)
	}
}

// waitsForLater reports whether a message waits for its schedule or its retry, which counts as use.
func (q *queue) waitsForLater() bool {
	return q.machine.safekeeping() && (q.main.delayed.count > 0 || q.schedule != nil && q.schedule.waiting.count > 0)
}

// useIfWaiting must come before whatever can end the last such wait.
func (q *queue) useIfWaiting() {
	if q.waitsForLater() {
		q.use()
	}
}

func (q *queue) expireIfUnused() {
	inUse := len(q.main.consumers) > 0 || q.waitsForLater() || q.hasTasks() || q.machine.damage.frozen
	if q.config.Expires > 0 && !q.deleting && !inUse && q.due(max(q.lastUsed, q.machine.ledSince)+q.config.Expires) {
		q.startDeleting()
	}
}

func (q *queue) startDeleting() {
	if !q.deleting {
		q.deleting = true
		q.machine.notify(q, QueueDeleting, 0)
	}
}

func (q *queue) seal(ifUnused, ifEmpty bool) wire.Reply {
	info := q.info()
	switch {
	case ifEmpty && info.Ready-q.main.ahead+info.Delayed+info.Parked+int64(q.main.lent) > 0:
		q.endRecallForSeal()
		return wire.Reply{Status: wire.NotEmpty}
	case ifUnused && info.Consumers > 0:
		q.endRecallForSeal()
		return wire.Reply{Status: wire.InUse}
	case ifEmpty && q.machine.safekeeping() && !q.recallForSeal():
		return wire.Reply{Status: wire.Unfinished} // No client has seen those messages, so they count as ready.
	}
	q.sealed = true
	q.startDeleting()
	return wire.Reply{}
}

func (m *Machine) deleteQueue(id wire.ID) wire.Reply {
	m.bury(id)
	q := m.living(id)
	if q == nil {
		return wire.Reply{Status: wire.NotFound}
	}
	reply := wire.Reply{Count: uint64(q.info().Ready)}
	if q.deleting, q.dismissing = true, !q.dismissAll(); q.dismissing {
		return wire.Reply{Status: wire.Unfinished}
	}
	q.dropLeftover()
	for _, l := range q.main.levels {
		delete(m.marked, l)
		q.dropLane(l.slot)
	}
	if q.parking != nil {
		for _, l := range q.parking.dispatcher.levels {
			delete(m.marked, l)
		}
	}
	if q.schedule != nil {
		q.dropLane(scheduleSlot)
	}
	if q.stream != nil {
		q.dropLane(streamSlot)
	}
	q.dropKeys()
	q.main, q.schedule, q.parking, q.stream = q.newDispatcher(), nil, nil, nil
	if q.deleted = true; m.safekeeping() {
		q.lastUsed = m.now
	}
	if q.outbox == nil {
		q.vanish()
	} else {
		q.outbox.markDirty()
	}
	return reply
}

// dismissAll ends the consumers of a queue that is being deleted, and reports whether none is
// left. It lets tasks finish first, since those may have messages to dead-letter.
func (q *queue) dismissAll() (done bool) {
	if q.busy() {
		return false
	}
	for d := range q.dispatchers() {
		if d != q.outbox && !d.dismiss(wire.QueueDeleted) {
			return false
		}
	}
	return true
}

// vanish removes the last of a deleted queue.
func (q *queue) vanish() {
	if q.outbox != nil {
		q.outbox.dismiss(wire.QueueDeleted)
		q.dropLane(outboxSlot)
		q.outbox = nil
	}
	for _, w := range q.waitlists.each() {
		q.dropLane(w.slot)
	}
	q.stopTimer()
	q.dropLeftover()
	delete(q.machine.queues, q.id)
}

func (q *queue) purge() wire.Reply {
	if q.machine.safekeeping() && (!q.recallReadAhead() || q.main.lent > 0 || q.parking != nil && q.parking.dispatcher.lent > 0) {
		return wire.Reply{Status: wire.Unfinished}
	}
	q.needSync()
	q.useIfWaiting()
	count := q.main.purge() + q.purgeSchedule()
	if q.parking != nil {
		count += q.parking.dispatcher.purge()
	}
	if q.outbox != nil && (q.config.AtLeastOnce || q.waitlists != nil && q.waitlists.total.count > 0) {
		q.outbox.evict()
		q.outbox.purge()
		q.waitlists.purge()
	}
	q.restartRecount()
	return wire.Reply{Count: uint64(count)}
}

func (q *queue) remove(id wire.MessageID) wire.Reply {
	q.needSync()
	q.useIfWaiting()
	if id.Slot() == scheduleSlot {
		if !q.unschedule(id.Seq()) {
			return wire.Reply{Status: wire.Empty}
		}
		return wire.Reply{Count: 1}
	}
	reply := q.main.remove(id)
	if reply.Status == wire.Empty && q.parking != nil {
		return q.parking.dispatcher.remove(id)
	}
	return reply
}

func (d *dispatcher) remove(id wire.MessageID) wire.Reply {
	if d.level(id.Slot()) == nil {
		return wire.Reply{Status: wire.Empty}
	}
	if r, ok := d.takeByID(id, true); ok {
		d.finish(r)
		d.markDirty()
		return wire.Reply{Count: 1}
	}
	d.queue.machine.charge(int(d.held.count) * costOfVisit)
	for r := range d.heldMessages() {
		if r.id == id {
			return wire.Reply{Status: wire.InUse}
		}
	}
	return wire.Reply{Status: wire.Empty}
}
