package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// waitlist holds, in order, the messages of an outbox that one target cannot take yet. They
// leave the outbox so that they hold up no other target, and no other target gets them twice.
type waitlist struct {
	target  wire.Target
	slot    uint16
	lane    *lane.Lane
	members seqset.Set
	// shared are the members that another target has too, or waits for.
	shared seqset.Set
}

// waitlists are those of one queue. One that has emptied is kept for the next target, so
// that no id is used twice.
type waitlists struct {
	all      []*waitlist // By slot.
	byTarget map[wire.Target]*waitlist
	idle     seqset.Set // Indexes into all.
	total    tally
}

func (m *Machine) forwarded(id wire.ID, list []wire.Forwarded) wire.Reply {
	q := m.find(id)
	if q == nil || q.outbox == nil {
		return wire.Reply{Status: wire.NotFound}
	}
	for i := range list {
		q.forwarded(&list[i])
	}
	q.outbox.markDirty()
	return wire.Reply{}
}

func (q *queue) forwarded(done *wire.Forwarded) {
	m, seq := q.machine, done.ID.Seq()
	w, from := q.waitlists.inSlot(done.ID.Slot()), q.lane(outboxSlot)
	if w != nil {
		from = w.lane
	} else if done.ID.Slot() != outboxSlot {
		return
	}
	if seq >= from.Next() || from.FirstFrom(seq) != seq || !q.trustsID(done.ID) {
		return // A purge, or an earlier leader's forwarding, came first.
	}
	if _, ok := m.read(from, seq); !ok {
		return
	}
	defer m.beginCopiesOf(from, seq, len(done.WaitFor)).EndCopies()
	size := uint32(len(m.loaded.Body))
	m.loaded.AtLeastOnce = m.loaded.AtLeastOnce || q.config.AtLeastOnce // One from an earlier level lacks it.
	data := m.encode(&m.loaded)
	for _, target := range done.WaitFor {
		q.addToWaitlist(target, data, size, done.Reached || len(done.WaitFor) > 1)
	}
	if w == nil {
		return
	}
	switch done.Outcome {
	case wire.Discard:
		q.drop(message.NoTarget)
	case wire.Park:
		if _, ok := m.read(from, seq); ok {
			q.parkCopy(m.loaded, message.DeliveryLimit)
		}
	default:
	}
	q.stopsWaiting(done.ID, size, false)
	q.waitlists.remove(w, seq, size)
}

func (q *queue) addToWaitlist(target wire.Target, data []byte, size uint32, shared bool) {
	if q.openOutbox().markDirty(); q.waitlists == nil {
		q.waitlists = &waitlists{byTarget: map[wire.Target]*waitlist{}}
	}
	lists := q.waitlists
	w := lists.byTarget[target]
	if w == nil && len(lists.byTarget) >= wire.MaxWaitlists {
		q.sendOut(data, int(size)) // A restore, unlike forwarding, cannot know how many there are.
		return
	} else if w == nil {
		index, reused := lists.idle.Next(0)
		if lists.idle.Remove(index); !reused {
			index = uint64(len(lists.all))
			lists.all = append(lists.all, q.newWaitlist(len(lists.all)))
		}
		w = lists.all[index]
		w.target, lists.byTarget[target] = target, w
	}
	seq := w.lane.Append(q.machine.now, data)
	if w.members.Add(seq); shared {
		w.shared.Add(seq)
	}
	lists.total.add(size)
}

func (q *queue) newWaitlist(index int) *waitlist {
	slot := uint16(wire.FirstWaitlistSlot + index)
	return &waitlist{slot: slot, lane: q.lane(slot)}
}

// each returns every waitlist, empty ones too. The receiver may be nil, here and in the next two.
func (lists *waitlists) each() []*waitlist {
	if lists == nil {
		return nil
	}
	return lists.all
}

func (lists *waitlists) inSlot(slot uint16) *waitlist {
	if index := int(slot) - wire.FirstWaitlistSlot; index >= 0 && index < len(lists.each()) {
		return lists.all[index]
	}
	return nil
}

func (lists *waitlists) purge() {
	if lists == nil {
		return
	}
	lists.total = tally{}
	for _, w := range lists.all {
		if w.members.Len() > 0 {
			w.lane.ReleaseRange(0, w.lane.Next())
			lists.retire(w)
		}
	}
}

func (lists *waitlists) remove(w *waitlist, seq uint64, size uint32) {
	w.lane.Release(seq)
	w.members.Remove(seq)
	w.shared.Remove(seq)
	if lists.total.remove(size); w.members.Len() == 0 {
		lists.retire(w)
	}
}

func (lists *waitlists) retire(w *waitlist) {
	delete(lists.byTarget, w.target)
	w.members, w.shared = seqset.Set{}, seqset.Set{}
	lists.idle.Add(uint64(w.slot - wire.FirstWaitlistSlot))
}

func (lists *waitlists) code(c *codec.Coder, q *queue) {
	codeTallies(c, &lists.total)
	index := 0
	codec.List(c, &lists.all, func(item **waitlist) {
		if c.Reading() {
			*item = q.newWaitlist(index)
		}
		w := *item
		w.target.Code(c)
		w.members.Code(c)
		if w.shared.Code(c); c.Reading() && w.members.Len() > 0 {
			lists.byTarget[w.target] = w
		} else if c.Reading() {
			lists.idle.Add(uint64(index))
		}
		index++
	})
}
