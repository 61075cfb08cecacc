package queue

// flagAllDelivered keeps the promise of the redelivered flag on a replica that goes on without
// the rest of its shard. The entries that it never got may have delivered any of its messages.
func (m *Machine) flagAllDelivered() {
	m.beforeChangingAll()
	for _, q := range m.queues {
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
}
