package queue

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// recount corrects a queue's sums of bytes after a loss. Only a waiting message itself says how large
// it is, so what the lost ones counted for is what remains of a sum once all others are taken off.
type recount struct {
	machine *Machine
	queue   wire.ID
	job     job
	pending seqset.Set       // The ids that waited at the start, and have yet to be taken off.
	excess  map[uint16]int64 // By sum.
}

// A sum is named by the slot of its messages. The slot of a priority names its transient messages.
const readySum = outboxSlot + 1

func sumOf(id wire.MessageID) uint16 {
	if id.Slot() <= lowestSlot {
		return readySum
	}
	return min(id.Slot(), wire.FirstWaitlistSlot)
}

// sum returns nil for one that the queue no longer has.
func (q *queue) sum(name uint16) *int64 {
	switch l := q.main.level(name); {
	case l != nil:
		return &l.transientBytes
	case name == readySum && !q.deleted:
		return &q.main.ready.bytes
	case name == scheduleSlot && q.schedule != nil:
		return &q.schedule.waiting.bytes
	case name == outboxSlot && q.outbox != nil:
		return &q.outbox.ready.bytes
	case name == wire.FirstWaitlistSlot && q.waitlists != nil:
		return &q.waitlists.total.bytes
	}
	return nil
}

// startRecount replaces any that is under way.
func (q *queue) startRecount() {
	m := q.machine
	if old := m.damage.recounts[q.id]; old != nil {
		m.stopJob(&old.job)
	}
	r := &recount{queue: q.id, excess: map[uint16]int64{}}
	r.attach(m)
	await := func(slot uint16, waiting *seqset.Set) {
		for from, to := range waiting.Ranges() {
			r.pending.AddRange(uint64(wire.NewMessageID(slot, from)), uint64(wire.NewMessageID(slot, to)))
		}
	}
	awaitReady := func(d *dispatcher, name uint16) {
		for _, l := range d.levels {
			await(l.slot, &l.waiting)
		}
		r.excess[name] = d.ready.bytes
		for _, a := range d.returned {
			r.excess[name] -= int64(a.size)
		}
	}
	awaitReady(&q.main, readySum)
	for _, l := range q.main.levels {
		r.excess[l.slot] = l.transientBytes
	}
	if s := q.schedule; s != nil {
		await(scheduleSlot, &s.members)
		r.excess[scheduleSlot] = s.waiting.bytes
	}
	if q.outbox != nil {
		awaitReady(q.outbox, outboxSlot)
	}
	for _, w := range q.waitlists.each() {
		await(w.slot, &w.members)
		r.excess[wire.FirstWaitlistSlot] = q.waitlists.total.bytes
	}
	m.startJob(&r.job)
}

func (r *recount) attach(m *Machine) {
	if m.damage.recounts == nil {
		m.damage.recounts = map[wire.ID]*recount{}
	}
	r.machine, r.job.owner, m.damage.recounts[r.queue] = m, r, r
}

// restartRecount follows a removal of waiting messages that did not read them.
func (q *queue) restartRecount() {
	if q.machine.damage.recounts[q.id] != nil {
		q.startRecount()
	}
}

// stopsWaiting is told of each message that leaves a level, the schedule or a waitlist.
func (q *queue) stopsWaiting(id wire.MessageID, size uint32, transient bool) {
	if q.machine.damage.recounts != nil {
		q.machine.damage.recounts[q.id].takeOff(id, size, transient)
	}
}

// takeOff may be called on nil.
func (r *recount) takeOff(id wire.MessageID, size uint32, transient bool) {
	if r == nil || !r.pending.Remove(uint64(id)) {
		return
	}
	if r.excess[sumOf(id)] -= int64(size); transient {
		r.excess[id.Slot()] -= int64(size)
	}
}

// beforeChange has nothing to do, since a capture encodes the recounts as it starts.
func (r *recount) beforeChange() {}

// proceed is the recount's turn as a job.
func (r *recount) proceed() {
	m := r.machine
	q := m.find(r.queue)
	if q != nil && q.deleted {
		r.pending.RemoveBelow(uint64(wire.NewMessageID(outboxSlot, 0)))
	}
	for next, more := r.pending.Next(0); more && q != nil; next, more = r.pending.Next(next) {
		id := wire.MessageID(next)
		if m.exhausted() {
			m.startJob(&r.job)
			return
		}
		if _, ok := m.read(q.lane(id.Slot()), id.Seq()); !ok {
			return // The loss starts another.
		}
		m.charge(costOfOffset)
		l := q.main.level(id.Slot())
		r.takeOff(id, uint32(len(m.loaded.Body)), l != nil && l.transient.Has(id.Seq()))
	}
	if delete(m.damage.recounts, r.queue); len(m.damage.recounts) == 0 {
		m.damage.recounts = nil
	}
	if q == nil {
		return
	}
	for name, excess := range r.excess {
		if sum := q.sum(name); sum != nil {
			*sum -= excess
		}
	}
}

func (r *recount) code(c *codec.Coder, m *Machine) {
	if codec.Uints(c, &r.queue); c.Reading() {
		r.excess = map[uint16]int64{}
		r.attach(m)
	}
	r.job.code(c, m)
	r.pending.Code(c)
	names := slices.Sorted(maps.Keys(r.excess))
	codec.List(c, &names, func(name *uint16) {
		codec.Uints(c, name)
		excess := r.excess[*name]
		if codec.Ints(c, &excess); c.Reading() {
			r.excess[*name] = excess
		}
	})
}
