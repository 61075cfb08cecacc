package queue

import (
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
)

// Import adds a parcel's messages to a queue of the kind that exported it, with their times
// and counts, and regardless of its limits. Those that were held count as given back.
// Reply.Count says how many of a stream's found their offset taken, and got a later one, or
// from feature.Safekeeping on how many of a queue's were parked so that none is evicted.
// With an origin, Reply.Data holds the next offset that is wanted from it, as a varint.
// A ExportBatch from another broker keeps to the limits instead, and Reply.Data holds a Receipt.
// A parcel that is malformed, or is for another kind of queue, is Unsupported and changes nothing.
func (b *Batch) Import(request RequestID, id ID, parcel []byte) {
	b.add(opImport, uint64(request), uint64(id))
	b.data = codec.AppendBytes(b.data, parcel)
}

// importer applies one parcel.
type importer struct {
	*queue
	latest    map[*lane.Lane]int64
	displaced uint64
	wanted    uint64 // The stream has had the origin's offsets below it.
	mixed     bool   // The stream has newer messages of its own, which a copy must not supersede.
}

func (q *queue) importParcel(parcel []byte) Reply {
	fits := true
	l, err := openParcel(parcel, func(s *storedMessage, msg *Message) {
		if q.stream != nil {
			fits = fits && s.id.slot() == streamSlot
		} else {
			fits = fits && !msg.Native
		}
	})
	forStream := l.origin != "" || l.positions != nil
	if err != nil || !fits || forStream && q.stream == nil || l.version > firstParcelVersion && !q.machine.safekeeping() {
		return Reply{Status: Unsupported}
	}
	q.needSync()
	if q.machine.safekeeping() {
		q.use() // Or x-expires could delete the queue just after it has been filled.
	}
	im := importer{queue: q, latest: map[*lane.Lane]int64{}}
	if l.handover != nil {
		return im.takeOver(parcel, l)
	}
	if l.origin != "" {
		var known bool
		if im.wanted, known = q.stream.sequences[l.origin]; !known && len(q.stream.sequences) >= maxStreamNames {
			return Reply{Status: TooMany}
		}
	}
	_, _ = openParcel(parcel, im.add) // It has just been checked.
	if l.positions != nil {
		q.stream.resumeAt(l.positions)
	}
	q.tick()
	reply := Reply{Count: im.displaced}
	if l.origin != "" {
		setName(&q.stream.sequences, l.origin, im.wanted)
		reply.Data = codec.AppendUint(nil, im.wanted)
	}
	return reply
}

// add stores a message as if it were the time of its arrival, which its TTL, its age and
// a stream's retention go by. Nothing is delivered until the clock is right again.
func (im *importer) add(s *storedMessage, msg *Message) {
	m, now := im.machine, im.machine.now
	defer func() { m.now = now }()
	switch {
	case im.stream != nil:
		m.now = im.arrival(im.stream.lane, s)
		im.addToStream(s, msg)
	case s.id.slot() == scheduleSlot:
		m.now = im.arrival(im.lane(scheduleSlot), s)
		im.scheduleAt(s.due, s.data, len(msg.Body))
	case s.state == Parked && !im.config.DelayQueue:
		m.now = im.arrival(im.main.openLevel(im.slotFor(msg)).lane, s)
		im.parkCopy(*msg, s.reason)
	case s.onWaitlist():
		im.addToWaitlist(s.target, s.data, uint32(len(msg.Body)), s.shared)
	case s.state == Forwarding || im.config.DelayQueue:
		im.sendOut(s.data, len(msg.Body))
	default:
		m.now = im.arrival(im.main.openLevel(im.slotFor(msg)).lane, s)
		if m.safekeeping() && im.wouldEvict(len(msg.Body)) {
			im.parkCopy(*msg, MaxLength)
			im.displaced++
		} else {
			im.addToQueue(s, msg)
		}
	}
}

// wouldEvict reports whether one more message would push out the head. The limits do not
// count held messages, so a backup of a full queue has more than fit.
func (q *queue) wouldEvict(size int) bool {
	return q.config.Overflow == DropHead && q.exceedsWith(q.backlog(), size)
}

// arrival keeps a lane's times in order, also if a client has published meanwhile.
func (im *importer) arrival(l *lane.Lane, s *storedMessage) int64 {
	latest, known := im.latest[l]
	if last := l.Next() - 1; !known && l.Next() > 0 && l.FirstFrom(last) == last {
		record, err := l.Read(last)
		im.machine.check(err)
		latest = record.At
	}
	im.latest[l] = min(max(latest, s.arrived), im.machine.now)
	return im.latest[l]
}

func (im *importer) addToQueue(s *storedMessage, msg *Message) {
	f, m := &im.main, im.machine
	if s.state == Unacked {
		s.acquired++
	}
	if im.config.Kind == Quorum {
		msg.acquired, msg.failed = s.acquired, s.failed
	}
	m.scratch = msg.Append(m.scratch[:0])
	var r ref
	l := f.store(&r, m.scratch, msg)
	if s.due == 0 {
		// A classic queue has no room for a flag on a waiting message, but has one mark for all before it.
		if s.acquired > 0 && im.config.Kind == Classic {
			l.suspect = r.id.seq() + 1
		}
		f.wait(l, &r)
		return
	}
	r.acquired, r.failed = s.acquired, s.failed
	if m.loaded = *msg; im.config.MessageGroups {
		if r.group = f.groupOfLoaded(); r.group != nil {
			r.group.holders++
		}
	}
	f.setAside(r, s.due)
}

func (im *importer) addToStream(stored *storedMessage, msg *Message) {
	if uint64(stored.id) < im.wanted {
		return
	}
	im.wanted = uint64(stored.id) + uint64(stored.span)
	s := im.stream
	s.skipTo(uint64(stored.id))
	offset := s.append(stored.data, stored.span)
	if offset != uint64(stored.id) {
		im.displaced += uint64(stored.span)
	}
	if im.config.CompactionKey != "" && !msg.Native && !im.mixed {
		s.supersede(offset, len(stored.data), msg)
	}
}

// skipTo uses up the offsets that retention or compaction had emptied.
func (s *stream) skipTo(offset uint64) {
	for from := s.lane.Next(); from < offset; from = s.lane.Next() {
		filler := Message{Properties: []byte{0, 0}}
		s.lane.AppendSpan(s.queue.machine.now, uint32(min(offset-from, math.MaxInt32)), filler.Append(nil))
		s.lane.ReleaseRange(from, s.lane.Next())
	}
}

func (s *stream) resumeAt(p *positions) {
	s.skipTo(p.next)
	s.sequences, s.offsets = p.sequences, p.offsets
	for _, name := range slices.Sorted(maps.Keys(p.groups)) {
		i, found := s.findGroup(name)
		if !found && len(s.groups) >= maxConsumerGroups {
			continue
		} else if !found {
			s.groups = slices.Insert(s.groups, i, s.newGroup(name))
		}
		s.groups[i].moveTo(p.groups[name])
		s.groups[i].restoreParked(p.parked[name])
	}
}
