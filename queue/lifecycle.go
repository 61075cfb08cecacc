package queue

// use restarts the x-expires clock.
func (q *queue) use() {
	q.lastUsed = q.machine.now
	if q.config.Expires > 0 {
		q.wakeBy(q.lastUsed + q.config.Expires)
	}
}

func (q *queue) expireIfUnused() {
	if q.config.Expires > 0 && !q.doomed && len(q.main.consumers) == 0 && q.due(q.lastUsed+q.config.Expires) {
		q.doom()
	}
}

func (q *queue) doom() {
	if !q.doomed {
		q.doomed = true
		q.machine.notify(q, QueueDoomed, 0)
	}
}

func (q *queue) seal(ifUnused, ifEmpty bool) Reply {
	info := q.info()
	switch {
	case ifEmpty && info.Ready+info.Delayed > 0:
		return Reply{Status: NotEmpty}
	case ifUnused && info.Consumers > 0:
		return Reply{Status: InUse}
	}
	q.sealed = true
	q.doom()
	return Reply{}
}

func (m *Machine) deleteQueue(id ID) Reply {
	m.bury(id)
	q := m.living(id)
	if q == nil {
		return Reply{Status: NotFound}
	}
	reply := Reply{Count: uint64(q.info().Ready)}
	for f := range q.feeds() {
		if f != q.outbox {
			f.dismiss(QueueDeleted)
		}
	}
	for _, l := range q.main.levels {
		delete(m.marked, l)
		q.dropLane(l.slot)
	}
	if q.schedule != nil {
		q.dropLane(scheduleSlot)
	}
	if q.stream != nil {
		q.stream.drop()
	}
	q.main, q.schedule, q.seen, q.stream = q.newFeed(), nil, nil, nil
	q.doomed, q.deleted = true, true
	if q.outbox == nil {
		q.vanish()
	} else {
		q.outbox.markDirty()
	}
	return reply
}

// vanish removes the last of a deleted queue.
func (q *queue) vanish() {
	if q.outbox != nil {
		q.outbox.dismiss(QueueDeleted)
		q.dropLane(outboxSlot)
		q.outbox = nil
	}
	q.stopTimer()
	delete(q.machine.queues, q.id)
}

func (q *queue) purge() Reply {
	q.needSync()
	count := q.main.purge() + q.purgeSchedule()
	if q.config.AtLeastOnce && q.outbox != nil {
		q.outbox.evict()
		q.outbox.purge()
	}
	return Reply{Count: uint64(count)}
}

func (q *queue) remove(id MessageID) Reply {
	f := &q.main
	q.needSync()
	if id.slot() == scheduleSlot {
		if !q.unschedule(id.seq()) {
			return Reply{Status: Empty}
		}
		return Reply{Count: 1}
	}
	if r, ok := f.takeByID(id, true); ok {
		f.finish(r)
		f.markDirty()
		return Reply{Count: 1}
	}
	for r := range f.exceptions() {
		if r.id == id {
			return Reply{Status: InUse}
		}
	}
	return Reply{Status: Empty}
}
