package queue

import (
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/message"
)

// A machine cannot see a node's memory. So a node that runs short says, through the log, how much of
// one kind of state a queue may have and still get more. The lowest of the nodes' limits holds.
//
// A queue past it refuses the messages that would add to that kind. If deliveries would, it is throttled:
// it delivers only what has been out before. Nothing is dropped, and smaller queues go on.
//
// All of this goes by counts that replicas share, and so not by the true sizes of sets.

// throttleFor is how often, in milliseconds, a throttled queue looks whether it may go on.
const throttleFor = 1000

// StateLimitOf returns the limit that stands for a node, or 0.
func (m *Machine) StateLimitOf(node uint64) int64 {
	if m.stateLimit == 0 || m.epochs[node] == nil {
		return 0
	}
	return m.epochs[node].stateLimit
}

func (ep *epoch) limitState(bytes int64) {
	m := ep.machine
	ep.stateLimit, m.stateLimit = bytes, 0
	for _, other := range m.epochs {
		m.lowerStateLimit(other.stateLimit)
	}
}

func (m *Machine) lowerStateLimit(bytes int64) {
	if bytes > 0 && (m.stateLimit == 0 || bytes < m.stateLimit) {
		m.stateLimit = bytes
	}
}

func (m *Machine) pastStateLimit(bytes int64) bool {
	return m.stateLimit != 0 && bytes >= m.stateLimit && !m.damage.frozen
}

// refusesState reports whether a publish is refused for the memory that it would take.
func (q *queue) refusesState(msg *message.Message) (refused bool) {
	m := q.machine
	switch {
	case q.stream != nil:
		refused = q.stream.refusesKey(msg)
	case q.deliveryTime(msg)+q.scheduleLag() > m.now:
		refused = q.schedule != nil && m.pastStateLimit(q.schedule.waiting.count*appointmentBytes)
	case msg.TTL.Set && q.main.hasTooManyRuns():
		q.main.pruneSomeRuns() // Nothing else would, before their deadlines.
		refused = true
	}
	if refused {
		q.counters.Refused++
		m.notify(q, StateRefused, 0)
	}
	return refused
}

func (d *dispatcher) hasTooManyRuns() bool {
	return d.queue.machine.pastStateLimit(min(int64(d.runs.pending.Len()), d.ready.count) * expiryRunBytes)
}

// refusesKey lets known keys and tombstones in, which take no more memory.
func (s *stream) refusesKey(msg *message.Message) bool {
	c := &s.compaction
	if s.queue.config.CompactionKey == "" || msg.Format == message.StreamEntries || len(msg.Body) == 0 ||
		!s.queue.machine.pastStateLimit(int64(c.latest.Len())*compactionKeyBytes) {
		return false
	}
	key, keyed := s.keyOf(msg)
	if _, known := c.index[key]; known || !keyed {
		return false
	}
	s.prune()
	return true
}

// refusesGroup goes by the gaps that compaction has left, since each group lists those for itself.
func (s *stream) refusesGroup() bool {
	return s.queue.machine.pastStateLimit(s.lane.Gaps() * lane.GapBytes * int64(len(s.groups)))
}

// throttled reports whether the dispatcher must leave its waiting messages where they are.
func (d *dispatcher) throttled() bool {
	return d.queue.machine.stateLimit != 0 && d.leavesTooMuchBehind()
}

// leavesTooMuchBehind counts only what deliveries add. Gaps that have another cause go as the
// messages between them are delivered.
func (d *dispatcher) leavesTooMuchBehind() bool {
	q := d.queue
	if d == q.outbox {
		return false
	}
	var gaps int64
	for _, l := range d.levels {
		if l.lane != nil {
			gaps += l.lane.Gaps()
		}
	}
	blocked := min(d.blockedBytes, d.ready.count) // A list may name messages that have expired.
	return q.machine.pastStateLimit(d.outBytes() + blocked*blockedByteBytes + min(gaps, blocked+q.parking.total().count)*lane.GapBytes)
}

func (d *dispatcher) retryLater() {
	q := d.queue
	q.machine.notify(q, StateThrottled, 0)
	q.wakeBy(q.machine.now + throttleFor)
}
