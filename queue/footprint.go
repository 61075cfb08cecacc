package queue

import "github.com/warrenmq/warren/queue/internal/lane"

// These are the bytes of memory for one of each, with its share of the maps and heaps that list it.
// The state limit goes by them too, so replicas must agree on them.
const (
	// blockedByteBytes is for a byte of a blocked list. It includes the gaps that may come as some of the
	// groups go on and others do not, since by then nothing can be held back any more.
	blockedByteBytes = 1 + lane.GapBytes/2

	appointmentBytes   = 16
	expiryRunBytes     = 32
	taskBytes          = 64
	listedKeyBytes     = 72
	compactionKeyBytes = 80
	streamNameBytes    = 96
	groupBytes         = 128 // And its name.
	asideBytes         = 152
	waitlistBytes      = 320
)

// Footprint estimates the memory that grows with the machine's messages, but for those that consumers
// hold, which their nodes count. It looks only at the queues that have changed since the last call.
func (m *Machine) Footprint() int64 {
	m.measureChanged()
	return m.footprint
}

func (m *Machine) measureChanged() {
	for _, q := range m.changed {
		now := q.measure()
		m.footprint += now - q.footprint
		q.footprint, q.changed = now, false
	}
	clear(m.changed)
	if m.changed = m.changed[:0]; cap(m.changed) > 1<<14 {
		m.changed = nil
	}
}

func (q *queue) measure() (bytes int64) {
	if q.deleted && q.outbox == nil {
		return 0
	}
	for d := range q.dispatchers() {
		bytes += d.measure()
	}
	if s := q.schedule; s != nil {
		bytes += int64(s.times.Len())*appointmentBytes + s.members.Footprint() + s.lane.Footprint()
	}
	if q.seen != nil {
		bytes += int64(len(q.seen.order)) * listedKeyBytes
	}
	if q.stream != nil {
		bytes += q.stream.measure()
	}
	if q.parking != nil {
		for i := range q.parking.byReason {
			bytes += q.parking.byReason[i].Footprint()
		}
	}
	if q.leftover != nil {
		bytes += q.leftover.measure()
	}
	return bytes + int64(len(q.waitlists.each()))*waitlistBytes
}

func (d *dispatcher) measure() int64 {
	bytes := d.outBytes() + d.blockedBytes*blockedByteBytes + int64(d.runs.pending.Len())*expiryRunBytes
	for _, l := range d.levels {
		if bytes += l.waiting.Footprint() + l.transient.Footprint(); l.lane != nil && !d.isParking() {
			bytes += l.lane.Footprint()
		}
	}
	if ids := d.asideIDs; ids != nil {
		bytes += ids.ready.Footprint() + ids.delayed.Footprint()
	}
	return bytes
}

// outBytes is the memory for the messages aside, and for the groups whose turn is taken.
func (d *dispatcher) outBytes() int64 {
	return int64(len(d.aside))*asideBytes + int64(len(d.groups))*groupBytes + d.groupNameBytes
}

func (s *stream) measure() int64 {
	c := &s.compaction
	bytes := s.lane.Footprint() + s.spared.Footprint() + int64(c.latest.Len())*compactionKeyBytes +
		int64(len(s.sequences.values)+len(s.offsets.values))*streamNameBytes
	for _, list := range [...]removals{c.superseded, c.tombstones} {
		for _, r := range list {
			bytes += r.offsets.Footprint()
		}
	}
	for _, g := range s.groups {
		bytes += g.parked.Footprint()
	}
	return bytes
}

func (l *leftover) measure() int64 {
	bytes := int64(len(l.tasks)) * taskBytes
	for _, p := range l.purged {
		if bytes += p.members.Footprint(); p.aside != nil {
			bytes += int64(p.members.Len()) * asideBytes
		}
	}
	return bytes
}
