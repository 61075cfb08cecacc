package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

const (
	// MaxWaitlists bounds the targets that one queue's messages wait for at once.
	MaxWaitlists = 32_000

	firstWaitlistSlot = 512
)

// Target names a queue, or the relay of a delayed exchange, in the virtual host of an outbox.
// It is a name and not an id, so that it outlasts a restore or a queue's being declared anew.
// The zero Target stands for the messages that route to no queue.
type Target struct {
	Name       string
	DelayQueue bool
}

func (t *Target) code(c *codec.Coder) {
	c.Texts(&t.Name)
	c.Bools(&t.DelayQueue)
}

// waitlist holds, in order, the messages of an outbox that one target cannot take yet. They
// leave the outbox so that they hold up no other target, and no other target gets them twice.
type waitlist struct {
	target  Target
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
	byTarget map[Target]*waitlist
	idle     seqset.Set // Indexes into all.
	total    tally
}

// Forwarded is what became of a message of an outbox or a waitlist.
type Forwarded struct {
	ID MessageID
	// WaitFor names the targets that are still to get it. Reached says that another has it.
	WaitFor []Target
	Reached bool
	// Outcome is Ack, Discard or Park, for a message of a waitlist. One of the outbox is
	// settled by its consumer.
	Outcome Outcome
}

func codeForwarded(c *codec.Coder, list *[]Forwarded) {
	codec.List(c, list, func(f *Forwarded) {
		codec.Uints(c, &f.ID)
		codec.List(c, &f.WaitFor, func(t *Target) { t.code(c) })
		c.Bools(&f.Reached)
		codec.Uints(c, &f.Outcome)
	})
}

// Forwarded copies messages to the waitlists of the targets that lack them, and removes them
// from any waitlist that they were on. The caller keeps to MaxWaitlists, and bounds the size
// of the copies. It needs feature.Safekeeping.
func (b *Batch) Forwarded(request RequestID, id ID, list []Forwarded) {
	b.add(opForwarded, uint64(request), uint64(id))
	b.addCoded(func(c *codec.Coder) { codeForwarded(c, &list) })
}

func (m *Machine) forwarded(id ID, list []Forwarded) Reply {
	q := m.queues[id]
	if q == nil || q.outbox == nil {
		return Reply{Status: NotFound}
	}
	for i := range list {
		q.forwarded(&list[i])
	}
	q.outbox.markDirty()
	return Reply{}
}

func (q *queue) forwarded(done *Forwarded) {
	m, seq := q.machine, done.ID.seq()
	w, from := q.waitlists.inSlot(done.ID.slot()), q.lane(outboxSlot)
	if w != nil {
		from = w.lane
	} else if done.ID.slot() != outboxSlot {
		return
	}
	if seq >= from.Next() || from.FirstFrom(seq) != seq {
		return // A purge, or an earlier leader's courier, came first.
	}
	if _, ok := m.read(from, seq); !ok {
		return
	}
	size := uint32(len(m.loaded.Body))
	m.loaded.AtLeastOnce = m.loaded.AtLeastOnce || q.config.AtLeastOnce // One from an earlier level lacks it.
	m.scratch = m.loaded.Append(m.scratch[:0])
	for _, target := range done.WaitFor {
		q.addToWaitlist(target, m.scratch, size, done.Reached || len(done.WaitFor) > 1)
	}
	if w == nil {
		return
	}
	switch done.Outcome {
	case Discard:
		q.drop(NoTarget)
	case Park:
		if _, ok := m.read(from, seq); ok {
			q.parkCopy(m.loaded, DeliveryLimit)
		}
	default:
	}
	q.waitlists.remove(w, seq, size)
}

func (q *queue) addToWaitlist(target Target, data []byte, size uint32, shared bool) {
	if q.openOutbox().markDirty(); q.waitlists == nil {
		q.waitlists = &waitlists{byTarget: map[Target]*waitlist{}}
	}
	lists := q.waitlists
	w := lists.byTarget[target]
	if w == nil && len(lists.byTarget) >= MaxWaitlists {
		q.sendOut(data, int(size)) // A restore, unlike a courier, cannot know how many there are.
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
	slot := uint16(firstWaitlistSlot + index)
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
	if index := int(slot) - firstWaitlistSlot; index >= 0 && index < len(lists.each()) {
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
	lists.idle.Add(uint64(w.slot - firstWaitlistSlot))
}

func (lists *waitlists) code(c *codec.Coder, q *queue) {
	codeTallies(c, &lists.total)
	index := 0
	codec.List(c, &lists.all, func(item **waitlist) {
		if c.Reading() {
			*item = q.newWaitlist(index)
		}
		w := *item
		w.target.code(c)
		codeSet(c, &w.members)
		if codeSet(c, &w.shared); c.Reading() && w.members.Len() > 0 {
			lists.byTarget[w.target] = w
		} else if c.Reading() {
			lists.idle.Add(uint64(index))
		}
		index++
	})
}
