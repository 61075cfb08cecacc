package queue

import (
	"slices"

	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// removeLoss takes lost records from wherever they are, without reading them. It does so whatever
// the effort, since they are at most an extent's worth.
func (m *Machine) removeLoss(lost *lane.Loss) {
	if keyset.Owns(lost.Lane) {
		for _, q := range sortedValues(m.queues) {
			if q.keys != nil {
				q.noteLoss(0, true)
			}
		}
	} else if q := m.find(wire.ID(lost.Lane.Queue)); q != nil {
		q.noteLoss(lost.Seqs.Len(), false)
		q.removeLost(lost.Lane.Level, &lost.Seqs)
	}
	m.store.ReleaseLost(lost)
}

func (q *queue) removeLost(slot uint16, seqs *seqset.Set) {
	for d := range q.dispatchers() {
		if l := d.level(slot); l != nil {
			l.removeLost(seqs)
		}
	}
	if s := q.schedule; s != nil && slot == scheduleSlot {
		s.waiting.count -= int64(s.members.Subtract(seqs))
	}
	if w := q.waitlists.inSlot(slot); w != nil && w.members.Len() > 0 {
		q.waitlists.total.count -= int64(w.members.Subtract(seqs))
		if w.shared.Subtract(seqs); w.members.Len() == 0 {
			q.waitlists.retire(w)
		}
	}
	if q.stream != nil {
		q.stream.removeLost(seqs)
	} else {
		q.startRecount()
	}
	if q.config.MessageGroups {
		q.main.regroup() // A lost message may have had its group's turn, or been next for it.
	}
	q.wakeBy(q.machine.now)
}

func (l *level) removeLost(seqs *seqset.Set) {
	d := l.dispatcher
	d.ready.count -= int64(l.waiting.Subtract(seqs))
	l.transient.Subtract(seqs)
	for from, to := range seqs.Ranges() {
		first, end := wire.NewMessageID(l.slot, from), wire.NewMessageID(l.slot, to)
		for a := d.nextAside(first); a != nil && a.id < end; a = d.nextAside(first) {
			d.takeAside(a)
		}
		if d.isParking() {
			l.source.ReleaseRange(from, to)
		}
	}
	// A held message could be neither sent again nor taken back. Its ack will find nothing.
	for _, c := range slices.Clone(d.members) {
		var deliveries []uint64
		for h := range c.held.all() {
			if h.id.Slot() == l.slot && seqs.Has(h.id.Seq()) {
				deliveries = append(deliveries, h.delivery)
			}
		}
		for _, delivery := range deliveries {
			// A node that has missed the delivery will never give its credit back.
			c.release(delivery, delivery, func(r *ref) { c.credit += int64(r.size) + wire.DeliveryOverhead })
		}
	}
}

func (s *stream) removeLost(offsets *seqset.Set) {
	for _, g := range s.groups {
		g.parked.Subtract(offsets)
	}
	s.spared.Subtract(offsets)
	// Their sizes are lost with them, so each counts for the average of its segment.
	for i := range s.segments {
		g, end := &s.segments[i], s.lane.Next()
		if i+1 < len(s.segments) {
			end = s.segments[i+1].first
		}
		if first, ok := offsets.Next(g.first); !ok || first >= end {
			continue
		}
		lost, all := countWithin(offsets.Ranges(), g.first, end), countWithin(s.lane.Runs(g.first), g.first, end)
		bytes := int64(float64(g.bytes) * min(float64(lost)/float64(max(all, 1)), 1))
		g.bytes, s.bytes = g.bytes-bytes, s.bytes-bytes
	}
}

func countWithin(ranges func(yield func(from, to uint64) bool), first, end uint64) (count uint64) {
	for from, to := range ranges {
		if from >= end {
			break
		}
		count += max(min(to, end), from, first) - max(from, first)
	}
	return count
}
