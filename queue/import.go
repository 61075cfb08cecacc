package queue

import (
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// importer applies one batch.
type importer struct {
	*queue
	latest    map[*lane.Lane]int64
	displaced uint64
	wanted    uint64 // The stream has had the origin's offsets below it.
	mixed     bool   // The stream has newer messages of its own, which a copy must not supersede.
}

func (q *queue) importBatch(batch []byte) wire.Reply {
	fits := true
	l, err := wire.ReadExportBatch(batch, q.machine.formats.WellFormed, func(s *wire.Exported, msg *message.Message) {
		if q.stream != nil {
			fits = fits && s.ID.Slot() == streamSlot
		} else {
			fits = fits && msg.Format != message.StreamEntries
		}
	})
	forStream := l.Origin != "" || l.Positions != nil
	if err != nil || !fits || forStream && q.stream == nil || l.Version > wire.FirstExportVersion && !q.machine.safekeeping() {
		return wire.Reply{Status: wire.Unsupported}
	}
	q.needSync()
	if q.machine.safekeeping() {
		q.use() // Or x-expires could delete the queue just after it has been filled.
	}
	im := importer{queue: q, latest: map[*lane.Lane]int64{}}
	if l.Handover != nil {
		return im.takeOver(batch, l)
	}
	if l.Origin != "" {
		var known bool
		if im.wanted, known = q.stream.sequences.values[l.Origin]; !known && len(q.stream.sequences.values) >= wire.MaxStreamNames {
			return wire.Reply{Status: wire.TooMany}
		}
	}
	_, _ = wire.ReadExportBatch(batch, nil, im.add) // It has just been checked.
	if l.Positions != nil {
		q.stream.resumeAt(l.Positions)
	}
	q.tick()
	reply := wire.Reply{Count: im.displaced}
	if l.Origin != "" {
		q.stream.sequences.set(l.Origin, im.wanted)
		reply.Data = codec.AppendUint(nil, im.wanted)
	}
	return reply
}

// add stores a message as if it were the time of its arrival, which its TTL, its age and
// a stream's retention go by. Nothing is delivered until the clock is right again.
func (im *importer) add(s *wire.Exported, msg *message.Message) {
	m, now := im.machine, im.machine.now
	defer func() { m.now = now }()
	switch {
	case im.stream != nil:
		m.now = im.arrival(im.stream.lane, s)
		im.addToStream(s, msg)
	case s.ID.Slot() == scheduleSlot:
		m.now = im.arrival(im.lane(scheduleSlot), s)
		im.scheduleAt(s.Due+m.ahead-im.scheduleLag(), s.Data, len(msg.Body))
	case s.State == wire.Parked && !im.config.DelayQueue:
		m.now = im.arrival(im.main.openLevel(im.slotFor(msg)).lane, s)
		im.parkCopy(*msg, s.Reason)
	case s.OnWaitlist():
		im.addToWaitlist(s.Target, s.Data, uint32(len(msg.Body)), s.Shared)
	case s.State == wire.Forwarding || im.config.DelayQueue:
		im.sendOut(s.Data, len(msg.Body))
	default:
		m.now = im.arrival(im.main.openLevel(im.slotFor(msg)).lane, s)
		if m.safekeeping() && im.wouldEvict(len(msg.Body)) {
			im.parkCopy(*msg, message.MaxLength)
			im.displaced++
		} else {
			im.addToQueue(s, msg)
		}
	}
}

// wouldEvict reports whether one more message would push out the head. The limits do not
// count held messages, so a backup of a full queue has more than fit.
func (q *queue) wouldEvict(size int) bool {
	return q.config.Overflow == wire.DropHead && q.exceedsWith(q.backlog(), size)
}

// arrival keeps a lane's times in order, also if a client has published meanwhile.
func (im *importer) arrival(l *lane.Lane, s *wire.Exported) int64 {
	latest, known := im.latest[l]
	if last := l.Next() - 1; !known && l.Next() > 0 && l.FirstFrom(last) == last {
		record, err := l.Read(last)
		im.machine.check(err)
		if latest = record.At; im.stream != nil {
			latest += im.machine.ahead
		}
	}
	im.latest[l] = min(max(latest, s.Arrived+im.machine.ahead), im.machine.now)
	return im.latest[l]
}

func (im *importer) addToQueue(s *wire.Exported, msg *message.Message) {
	d, m := &im.main, im.machine
	if s.State == wire.Unacked {
		s.Acquired++
	}
	if im.config.Kind == wire.Quorum {
		msg.Acquired, msg.Failed = s.Acquired, s.Failed
	}
	var r ref
	l := d.store(&r, m.encode(msg), msg)
	if s.Due == 0 {
		// A classic queue has no room for a flag on a waiting message, but has one mark for all before it.
		if s.Acquired > 0 && im.config.Kind == wire.Classic {
			l.suspect = r.id.Seq() + 1
		}
		d.wait(l, &r)
		return
	}
	r.acquired, r.failed = s.Acquired, s.Failed
	if m.loaded = *msg; im.config.MessageGroups {
		d.shareTurn(&r)
	}
	d.setAside(r, s.Due+m.ahead)
}

func (im *importer) addToStream(stored *wire.Exported, msg *message.Message) {
	if uint64(stored.ID) < im.wanted {
		return
	}
	im.wanted = uint64(stored.ID) + uint64(stored.Span)
	s := im.stream
	s.skipTo(uint64(stored.ID))
	offset := s.append(stored.Data, stored.Span)
	if offset != uint64(stored.ID) {
		im.displaced += uint64(stored.Span)
	}
	if im.config.CompactionKey != "" && msg.Format != message.StreamEntries && !im.mixed {
		s.supersede(offset, len(stored.Data), msg)
	}
}

// skipTo uses up the offsets that retention or compaction had emptied.
func (s *stream) skipTo(offset uint64) {
	for from := s.lane.Next(); from < offset; from = s.lane.Next() {
		filler := message.Message{Properties: []byte{0, 0}}
		s.lane.AppendSpan(s.queue.machine.timeOfDay(), uint32(min(offset-from, math.MaxInt32)), filler.Append(nil, feature.First))
		s.lane.ReleaseRange(from, s.lane.Next())
	}
}

func (s *stream) resumeAt(p *wire.Positions) {
	s.skipTo(p.Next)
	s.sequences.values, s.offsets.values = p.Sequences, p.Offsets
	for _, name := range slices.Sorted(maps.Keys(p.Groups)) {
		i, found := s.findGroup(name)
		if !found && len(s.groups) >= wire.MaxConsumerGroups {
			continue
		} else if !found {
			s.groups = slices.Insert(s.groups, i, s.newGroup(name))
		}
		s.groups[i].moveTo(p.Groups[name])
		s.groups[i].restoreParked(p.Parked[name])
	}
}
