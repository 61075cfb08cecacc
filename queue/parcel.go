package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

// A parcel carries some of a queue's contents to another cluster:
//
//	version | origin | has positions u8 | [next | groups | sequences | offsets] | [handover] | [parked] | stored message...
//	stored message: id | span | state | [reason, if parked] | [target | shared u8, if on a waitlist] | arrived | due | acquired | failed | length + Message
//
// Numbers are varints. Only a stream has positions or an origin, which names the broker that
// its messages are copied from. Only version 2 has parked messages, waitlists, the offsets that each
// group of the positions has parked, or a handover: see handover.go. A parcel is
// written in version 1 unless it needs more, so that any release restores it.
const (
	firstParcelVersion = 1
	parcelVersion      = 2 // From feature.Safekeeping on.
)

// A parcel ends at either of these, so that neither making nor applying it stalls a shard.
const (
	parcelMessages = 4096
	parcelBytes    = 1 << 20
)

type storedMessage struct {
	id               MessageID
	span             uint32
	state            State
	reason           Reason // Why it is parked.
	target           Target // Whose waitlist it is on.
	shared           bool
	arrived, due     int64
	acquired, failed uint32
	data             []byte
}

func (s *storedMessage) onWaitlist() bool {
	return s.state == Forwarding && s.id.slot() >= firstWaitlistSlot
}

func (s *storedMessage) code(c *codec.Coder) {
	codec.Uints(c, &s.id)
	codec.Uints(c, &s.span)
	if codec.Uints(c, &s.state); s.state == Parked {
		codec.Uints(c, &s.reason)
	} else if s.onWaitlist() {
		s.target.code(c)
		c.Bools(&s.shared)
	}
	codec.Ints(c, &s.arrived, &s.due)
	codec.Uints(c, &s.acquired, &s.failed)
	if c.Reading() {
		s.data = c.In.Bytes()
	} else {
		c.Out = codec.AppendBytes(c.Out, s.data)
	}
}

// positions is how far a stream, and each of its readers and publishers, has got.
type positions struct {
	next               uint64
	groups             map[string]uint64
	sequences, offsets map[string]uint64
	parked             map[string]*seqset.Set // By group.
}

func (p *positions) codeParked(c *codec.Coder) {
	if c.Reading() {
		p.parked = map[string]*seqset.Set{}
	}
	for _, name := range slices.Sorted(maps.Keys(p.groups)) {
		if c.Reading() {
			p.parked[name] = new(seqset.Set)
		}
		codeSet(c, p.parked[name])
	}
}

func (p *positions) code(c *codec.Coder) {
	codec.Uints(c, &p.next)
	codeNames(c, &p.groups)
	codeNames(c, &p.sequences)
	codeNames(c, &p.offsets)
	c.Require(p.next < 1<<seqBits && len(p.groups) <= maxConsumerGroups && max(len(p.sequences), len(p.offsets)) <= maxStreamNames)
}

// label is what comes before a parcel's messages.
type label struct {
	version   uint64
	origin    string
	positions *positions
	handover  *handover
}

func (l *label) code(c *codec.Coder) {
	if c.Reading() {
		l.version = c.In.Version("a parcel of messages", parcelVersion)
	} else {
		c.Out = codec.AppendUint(c.Out, max(l.version, firstParcelVersion))
	}
	c.Texts(&l.origin)
	c.Require(len(l.origin) <= amqp.MaxShortString)
	if c.Present(l.positions != nil) {
		l.positions = cmp.Or(l.positions, new(positions))
		l.positions.code(c)
	}
	if l.version > firstParcelVersion && c.Present(l.handover != nil) {
		l.handover = cmp.Or(l.handover, new(handover))
		l.handover.code(c)
		c.Require(l.positions == nil && (l.origin != "" || l.handover.step == nil))
	}
	if l.version > firstParcelVersion && l.positions != nil {
		l.positions.codeParked(c)
	}
}

func newParcel(l label) *codec.Coder {
	c := new(codec.Coder)
	l.code(c)
	return c
}

// openParcel calls visit with each message, having checked it.
func openParcel(parcel []byte, visit func(*storedMessage, *Message)) (l label, err error) {
	c := codec.Decoder(parcel)
	l.code(c)
	var stored storedMessage
	var msg Message
	for count := 1; c.In.Len() > 0 && !c.Failed(); count++ {
		stored.code(c)
		c.Require(count <= parcelMessages && !c.Failed() && msg.Decode(stored.data) == nil && stored.plausible(&msg))
		c.Require(stored.state != Parked && !stored.onWaitlist() || l.version > firstParcelVersion)
		if !c.Failed() {
			visit(&stored, &msg)
		}
	}
	return l, c.In.Err()
}

// latestTime is so far off that adding any TTL or delay to it cannot overflow.
const latestTime = 1 << 60

func (s *storedMessage) plausible(msg *Message) bool {
	if s.reason > Unframeable || min(s.arrived, s.due, msg.TTL.Value, msg.DeliverAt) < 0 || max(s.due, msg.TTL.Value) > latestTime {
		return false
	}
	if !msg.Native {
		return s.span == 1 && new(amqp.Properties).Parse(msg.Properties) == nil
	}
	chunk, err := msg.NativeChunk()
	var cursor entryCursor
	for err == nil && cursor.next(&chunk) {
		chunk.Entries--
	}
	return err == nil && chunk.Entries == 0 && s.span > 0 && s.span == chunk.Records && s.span == cursor.first+cursor.records
}

// CheckExportBatch returns how many messages a parcel holds, or why no queue would take it.
func CheckExportBatch(parcel []byte) (messages int64, err error) {
	_, err = openParcel(parcel, func(s *storedMessage, _ *Message) { messages += int64(s.span) })
	return messages, err
}

// Export returns a parcel of the first messages within a span, in whatever state they
// are, or nil if there are none. The rest of the span starts at next. It changes nothing.
func (m *Machine) Export(id ID, span Span) (parcel []byte, next MessageID, err error) {
	q, l := m.living(id), label{}
	if q != nil && (q.parking.total().count > 0 || q.waitlists.inSlot(span.From.slot()) != nil) {
		l.version = parcelVersion
	}
	c := newParcel(l)
	empty := len(c.Out)
	if q != nil && q.stream != nil {
		next, err = q.stream.export(c, span)
	} else {
		next, err = m.exportQueue(c, id, span)
	}
	if err != nil || len(c.Out) == empty {
		return nil, next, err
	}
	return c.Out, next, nil
}

func (m *Machine) exportQueue(c *codec.Coder, id ID, span Span) (MessageID, error) {
	var data []byte
	query := BrowseQuery{States: AnyState, From: span.From, Limit: int(min(span.To-span.From, parcelMessages))}
	next, more, err := m.Browse(id, query, func(b *Browsed) bool {
		if b.ID >= span.To {
			return false
		}
		data = b.Message.Append(data[:0])
		stored := storedMessage{
			id: b.ID, span: 1, state: b.State, reason: b.Reason, arrived: b.Arrived, due: b.Due, acquired: b.Acquired, failed: b.Failed, data: data,
		}
		if w := m.queues[id].waitlists.inSlot(b.ID.slot()); w != nil {
			stored.target, stored.shared = w.target, w.shared.Has(b.ID.seq())
		}
		stored.code(c)
		return len(c.Out) < parcelBytes
	})
	if !more {
		return span.To, err
	}
	return min(next, span.To), err
}

// export keeps native chunks whole, as they were sent.
func (s *stream) export(c *codec.Coder, span Span) (MessageID, error) {
	offset := max(uint64(span.From), s.floor)
	for count := 0; count < parcelMessages && len(c.Out) < parcelBytes; count++ {
		if offset = s.lane.FirstFrom(offset); offset >= min(uint64(span.To), s.lane.Next()) {
			return span.To, nil
		}
		record, err := s.lane.Read(offset)
		if err != nil {
			return 0, err
		}
		(&storedMessage{id: MessageID(record.Seq), span: record.Span, state: Ready, arrived: record.At, data: record.Data}).code(c)
		offset = record.End()
	}
	return MessageID(offset), nil
}

// ExportPositions returns a parcel of a stream's next offset, the places of its groups and
// readers, and its publishers' ids, or nil for any other queue. It is to be imported after
// the messages of the Extent that was taken with it.
func (m *Machine) ExportPositions(id ID) ([]byte, error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return nil, nil
	}
	s := q.stream
	p := &positions{next: s.lane.Next(), sequences: s.sequences, offsets: s.offsets, parked: map[string]*seqset.Set{}}
	l := label{positions: p}
	for _, g := range s.groups {
		info, err := g.info(m.now)
		if err != nil {
			return nil, err
		}
		setName(&p.groups, g.name, info.Offset)
		if p.parked[g.name] = &g.parked; info.Parked > 0 {
			l.version = parcelVersion
		}
	}
	return newParcel(l).Out, nil
}
