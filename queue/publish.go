package queue

// publish reports whether the queue accepts the message, whose encoding is data.
func (q *queue) publish(data []byte, msg *Message) bool {
	switch {
	case q.doomed:
		return !q.sealed
	case q.stream != nil:
		return q.stream.publish(data, msg)
	case msg.Native:
		return false
	case msg.Persistent:
		q.needSync()
	}
	var key seenKey
	if q.config.DeduplicationWindow > 0 {
		if key = q.keyOf(msg); q.hasSeen(key) {
			q.counters.Duplicates++
			return true
		}
	}
	if q.config.Overflow != DropHead && q.wouldOverflow(len(msg.Body)) {
		q.counters.Refused++
		if q.config.Overflow == RejectPublishDLX && q.config.DeadLetter {
			q.deadLetter(msg, MaxLength, 0)
		}
		return false
	}
	if key != noKey {
		q.remember(key)
	}
	q.counters.Published++
	if at := q.deliveryTime(msg); at > q.machine.now {
		q.scheduleAt(at, data, len(msg.Body))
	} else {
		q.enqueue(data, msg)
	}
	if q.wake <= q.machine.now {
		q.tick() // A TTL of 0 ends as soon as no consumer has taken the message.
		// A pool that this has given room must reopen before the publish's next queue looks.
		q.machine.dispatchDirty()
	}
	return true
}

// enqueue puts a message at the back of its priority, and delivers what it can.
func (q *queue) enqueue(data []byte, msg *Message) {
	if q.config.Relay {
		q.sendOut(data, len(msg.Body))
		return
	}
	f := &q.main
	var r ref
	l := f.store(&r, data, msg)
	if f.ready.count == 0 && !q.config.MessageGroups && !q.config.Paused {
		// The usual case of a queue that keeps up, which need not read the message back.
		if c := f.nextConsumer(); c != nil {
			c.deliver(&r, data)
			f.endTurn(c)
			return
		}
	}
	f.wait(l, &r)
	if len(f.open) > 0 {
		f.dispatch()
	}
	q.dropHead()
}

func (q *queue) slotFor(msg *Message) uint16 {
	switch {
	case q.config.Kind == Classic:
		return lowestSlot - uint16(min(msg.Priority, q.config.MaxPriority))
	case msg.HasPriority:
		return lowestSlot - uint16(min(msg.Priority, quorumMaxPriority))
	}
	return lowestSlot - quorumDefaultPriority
}

// backlog is what the length limits count.
func (q *queue) backlog() tally {
	total := q.main.ready
	total.merge(q.main.delayed)
	return total
}

func (q *queue) exceeds(total tally) bool {
	return q.config.MaxLength.exceededBy(total.count) || q.config.MaxLengthBytes.exceededBy(total.bytes)
}

// wouldOverflow also counts what dropping the head could not make room for.
func (q *queue) wouldOverflow(size int) bool {
	total := q.backlog()
	total.add(uint32(size))
	if q.schedule != nil {
		total.merge(q.schedule.waiting)
	}
	if q.config.AtLeastOnce && q.outbox != nil {
		total.merge(q.outbox.ready)
		total.merge(q.outbox.held)
	}
	return q.exceeds(total)
}

// dropHead drops what would be delivered next until the queue is within its limits.
func (q *queue) dropHead() {
	if q.config.Overflow != DropHead || !q.config.MaxLength.Set && !q.config.MaxLengthBytes.Set {
		return
	}
	f := &q.main
	for f.ready.count > 0 && q.exceeds(q.backlog()) && q.spend() {
		if r, ok := f.takeByID(f.head(), false); ok {
			f.kill(r, MaxLength)
		}
	}
}
