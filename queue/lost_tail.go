package queue

import "github.com/warrenmq/warren/queue/message"

// flagAllDelivered keeps the promise of the redelivered flag on a replica that goes on without
// the rest of its shard. The entries that it never got may have delivered any of its messages.
func (m *Machine) flagAllDelivered() {
	m.beforeChangingAll()
	for _, q := range sortedValues(m.queues) {
		q.flagDelivered()
	}
}

func (q *queue) flagDelivered() {
	if q.schedule != nil && !q.config.DelayQueue {
		q.schedule.suspect = true
		q.wakeBy(q.machine.now)
	}
	for d := range q.dispatchers() {
		if d == q.outbox {
			continue // No client consumes from it.
		}
		for _, l := range d.levels {
			if l.lane != nil {
				l.suspect = l.lane.Next()
			} else if q.stream != nil {
				l.suspect = q.stream.lane.Next()
			}
		}
		for _, a := range d.aside {
			a.acquired = max(a.acquired, 1)
		}
	}
}

// enqueueAsDelivered is enqueue for a scheduled message that a lost tail may have delivered.
func (q *queue) enqueueAsDelivered(data []byte, msg *message.Message) {
	d := &q.main
	var r ref
	l := d.store(&r, data, msg)
	l.suspect, r.acquired = r.id.Seq()+1, max(r.acquired, 1)
	d.wait(l, &r)
	d.markDirty()
	q.dropHead()
}
