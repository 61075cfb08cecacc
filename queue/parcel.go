package queue

import (
	"cmp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
)

// A parcel carries some of a queue's contents to another cluster:
//
//	version | origin | has positions u8 | [next | groups | sequences | offsets] | stored message...
//	stored message: id | span | state | arrived | due | acquired | failed | length + Message
//
// Numbers are varints. Only a stream has positions. For origin, see NewParcel.
const parcelVersion = 1

// A parcel ends at either of these, so that neither making nor applying it stalls a shard.
const (
	parcelMessages = 4096
	parcelBytes    = 1 << 20
)

type storedMessage struct {
	id               MessageID
	span             uint32
	state            State
	arrived, due     int64
	acquired, failed uint32
	data             []byte
}

func (s *storedMessage) code(c *coder) {
	codeUint(c, &s.id)
	codeUint(c, &s.span)
	codeUint(c, &s.state)
	codeInt(c, &s.arrived, &s.due)
	codeUint(c, &s.acquired, &s.failed)
	if c.reading() {
		s.data = c.in.Bytes()
	} else {
		c.out = codec.AppendBytes(c.out, s.data)
	}
}

// positions is how far a stream, and each of its readers and publishers, has got.
type positions struct {
	next               uint64
	groups             map[string]uint64
	sequences, offsets map[string]uint64
}

func (p *positions) code(c *coder) {
	codeUint(c, &p.next)
	codeNames(c, &p.groups)
	codeNames(c, &p.sequences)
	codeNames(c, &p.offsets)
	c.require(p.next < 1<<seqBits && len(p.groups) <= maxConsumerGroups && max(len(p.sequences), len(p.offsets)) <= maxStreamNames)
}

// label is what comes before a parcel's messages.
type label struct {
	origin    string
	positions *positions
}

func (l *label) code(c *coder) {
	c.version("a parcel of messages", parcelVersion)
	c.texts(&l.origin)
	c.require(len(l.origin) <= amqp.MaxShortString)
	if c.present(l.positions != nil) {
		l.positions = cmp.Or(l.positions, new(positions))
		l.positions.code(c)
	}
}

func newParcel(l label) *coder {
	c := new(coder)
	l.code(c)
	return c
}

// Parcel gathers messages from another broker for Batch.Import.
type Parcel struct {
	coder   *coder
	scratch []byte
}

// NewParcel returns an empty parcel. origin is for a stream, and names where its messages
// come from: the stream takes each offset of an origin once, however often it is sent.
func NewParcel(origin string) *Parcel { return &Parcel{coder: newParcel(label{origin: origin})} }

// Add copies a message, with its offset in a stream or its counts of deliveries. It arrives when it is imported.
func (p *Parcel) Add(m *Message, offset uint64, acquired, failed uint32) {
	p.scratch = m.Append(p.scratch[:0])
	(&storedMessage{MessageID(offset), 1, Ready, never, 0, acquired, failed, p.scratch}).code(p.coder)
}

// Bytes returns the parcel as it stands.
func (p *Parcel) Bytes() []byte { return p.coder.out }

// openParcel calls visit with each message, having checked it.
func openParcel(parcel []byte, visit func(*storedMessage, *Message)) (l label, err error) {
	in := codec.NewReader(parcel)
	c := &coder{in: &in}
	l.code(c)
	var stored storedMessage
	var msg Message
	for count := 1; in.Len() > 0 && !c.failed(); count++ {
		stored.code(c)
		c.require(count <= parcelMessages && !c.failed() && msg.Decode(stored.data) == nil && stored.plausible(&msg))
		if !c.failed() {
			visit(&stored, &msg)
		}
	}
	return l, in.Err()
}

// latestTime is so far off that adding any TTL or delay to it cannot overflow.
const latestTime = 1 << 60

func (s *storedMessage) plausible(msg *Message) bool {
	if min(s.arrived, s.due, msg.TTL.Value, msg.DeliverAt) < 0 || max(s.due, msg.TTL.Value) > latestTime {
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

// CheckParcel returns how many messages a parcel holds, or why no queue would take it.
func CheckParcel(parcel []byte) (messages int64, err error) {
	_, err = openParcel(parcel, func(s *storedMessage, _ *Message) { messages += int64(s.span) })
	return messages, err
}

// Export returns a parcel of the first messages within a span, in whatever state they
// are, or nil if there are none. The rest of the span starts at next. It changes nothing.
func (m *Machine) Export(id ID, span Span) (parcel []byte, next MessageID, err error) {
	q, c := m.living(id), newParcel(label{})
	empty := len(c.out)
	if q != nil && q.stream != nil {
		next, err = q.stream.export(c, span)
	} else {
		next, err = m.exportQueue(c, id, span)
	}
	if err != nil || len(c.out) == empty {
		return nil, next, err
	}
	return c.out, next, nil
}

func (m *Machine) exportQueue(c *coder, id ID, span Span) (MessageID, error) {
	var data []byte
	query := BrowseQuery{States: Ready | Unacked | Delayed | Forwarding, From: span.From, Limit: int(min(span.To-span.From, parcelMessages))}
	next, more, err := m.Browse(id, query, func(b *Browsed) bool {
		if b.ID >= span.To {
			return false
		}
		data = b.Message.Append(data[:0])
		(&storedMessage{b.ID, 1, b.State, b.Arrived, b.Due, b.Acquired, b.Failed, data}).code(c)
		return len(c.out) < parcelBytes
	})
	if !more {
		return span.To, err
	}
	return min(next, span.To), err
}

// export keeps native chunks whole, as they were sent.
func (s *stream) export(c *coder, span Span) (MessageID, error) {
	offset := max(uint64(span.From), s.floor)
	for count := 0; count < parcelMessages && len(c.out) < parcelBytes; count++ {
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
	p := &positions{next: s.lane.Next(), sequences: s.sequences, offsets: s.offsets}
	for _, g := range s.groups {
		info, err := g.info(m.now)
		if err != nil {
			return nil, err
		}
		setName(&p.groups, g.name, info.Offset)
	}
	return newParcel(label{positions: p}).out, nil
}
