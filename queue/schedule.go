package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/paged"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// schedule holds messages until their time, in a lane of their own, at 16 bytes of
// memory each. When due, one joins the back of the queue as if just published.
type schedule struct {
	lane    *lane.Lane
	members seqset.Set
	times   paged.Heap[appointment] // May still list messages that were removed.
	waiting tally
	// suspect is set from a lost tail until all that is due, and so may have gone out in it, is released.
	suspect bool
}

type appointment struct {
	at  int64
	seq uint64
}

func (a appointment) Before(b appointment) bool { return a.at < b.at || a.at == b.at && a.seq < b.seq }

// deliveryTime returns when a message may be delivered; any past time means now.
func (q *queue) deliveryTime(msg *message.Message) int64 {
	if !q.config.DelayQueue {
		return msg.DeliverAt
	}
	return q.machine.now + q.machine.delayOf(msg)
}

func (m *Machine) delayOf(msg *message.Message) int64 {
	return min(m.described(msg).Delay, message.MaxDelay)
}

func (q *queue) scheduleAt(at int64, data []byte, size int) {
	if q.schedule == nil {
		q.schedule = &schedule{lane: q.lane(scheduleSlot)}
	}
	s := q.schedule
	seq := s.lane.Append(q.machine.now, data)
	s.members.Add(seq)
	s.times.Push(appointment{at, seq})
	s.waiting.add(uint32(size))
	q.wakeBy(at + q.scheduleLag())
}

func (q *queue) releaseScheduled() {
	s, m := q.schedule, q.machine
	for s != nil && s.times.Len() > 0 && q.due(s.times.At(0).at+q.scheduleLag()) {
		seq := s.times.At(0).seq
		s.times.Remove(0)
		if !s.members.Has(seq) {
			continue
		}
		record, ok := m.read(s.lane, seq)
		if !ok {
			return
		}
		msg, data := m.loaded, record.Data
		m.effort -= len(data) / bytesPerEffort
		q.needSync() // Or a crash could hide that it was delivered.
		if q.config.DelayQueue {
			m.described(&msg).Delay = 0
			m.annotate(&msg, message.DelayServed, nil)
			data = m.encode(&msg)
		}
		store := m.beginCopiesOf(s.lane, seq, 1)
		if s.suspect {
			q.enqueueAsDelivered(data, &msg)
		} else {
			q.enqueue(data, &msg)
		}
		store.EndCopies()
		q.removeScheduled(seq, len(msg.Body))
	}
	if s != nil && s.suspect {
		s.suspect = s.times.Len() > 0 && s.times.At(0).at+q.scheduleLag() <= m.now
	}
}

func (q *queue) removeScheduled(seq uint64, size int) {
	s := q.schedule
	q.stopsWaiting(wire.NewMessageID(scheduleSlot, seq), uint32(size), false)
	s.members.Remove(seq)
	s.waiting.remove(uint32(size))
	s.lane.Release(seq)
}

// dropFirstScheduled makes room by the message that is due first. There must be one.
// After many removals it may only get nearer to that message.
func (q *queue) dropFirstScheduled() {
	s, m := q.schedule, q.machine
	const mostPassed = 256
	for passed := 0; !s.members.Has(s.times.At(0).seq); passed++ {
		if passed == mostPassed {
			m.charge(mostPassed * costOfAck)
			return
		}
		s.times.Remove(0)
	}
	seq := s.times.At(0).seq
	if _, ok := m.read(s.lane, seq); !ok {
		return
	}
	size := len(m.loaded.Body)
	if q.config.DeadLetter {
		defer m.beginCopiesOf(s.lane, seq, 1).EndCopies()
		q.deadLetter(&m.loaded, message.MaxLength, 0)
	} else {
		q.drop(message.MaxLength)
	}
	s.times.Remove(0)
	q.removeScheduled(seq, size)
}

func (q *queue) unschedule(seq uint64) bool {
	s, m := q.schedule, q.machine
	if s == nil || !s.members.Has(seq) {
		return false
	}
	if _, ok := m.read(s.lane, seq); !ok {
		return false
	}
	q.removeScheduled(seq, len(m.loaded.Body))
	if m.safekeeping() {
		s.pruneSome(seq)
	} else if s.mostlyRemoved() {
		s.times.Filter(func(a appointment) bool { return s.members.Has(a.seq) })
	}
	return true
}

func (s *schedule) mostlyRemoved() bool { return int64(s.times.Len()) > 2*s.waiting.count }

// pruneSome keeps the times of removed messages in proportion to the rest, by a few looks for each
// removal. More than half of the looks find one, and a hash picks their places, so replicas agree.
func (s *schedule) pruneSome(seed uint64) {
	const looks = 8
	if s.waiting.count == 0 {
		s.times = paged.Heap[appointment]{}
	}
	for look := uint64(0); look < looks && s.mostlyRemoved(); look++ {
		if i := int(mix(seed*looks+look) % uint64(s.times.Len())); !s.members.Has(s.times.At(i).seq) {
			s.times.Remove(i)
		}
	}
}

func (q *queue) purgeSchedule() int64 {
	s := q.schedule
	if s == nil {
		return 0
	}
	count := s.waiting.count
	s.lane.ReleaseRange(0, s.lane.Next())
	*s = schedule{lane: s.lane}
	return count
}

func (s *schedule) code(c *codec.Coder) {
	s.members.Code(c)
	codeTallies(c, &s.waiting)
	var previous int64 // Neighbours in the heap tend to be close in time.
	s.times.Code(c, func(c *codec.Coder, a appointment) appointment {
		difference := a.at - previous
		codec.Ints(c, &difference)
		codec.Uints(c, &a.seq)
		a.at = previous + difference
		previous = a.at
		return a
	})
}
