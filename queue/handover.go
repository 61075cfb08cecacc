package queue

import (
	"cmp"
	"errors"
	"math"

	"github.com/warrenmq/warren/internal/codec"
)

// A handover is a parcel from another broker, for a queue that may already be in use.
//
// Invariant: it removes no message. The queue stores those that fit, from the first on,
// and its Receipt says how many that was. The rest are still the other broker's.
//
//	handover: has step u8 | [from | through | restart u8 | last | stored offsets]
//	mark:     offset | time | checksum
type handover struct{ step *Step }

func (h *handover) code(c *codec.Coder) {
	if !c.Present(h.step != nil) {
		return
	}
	h.step = cmp.Or(h.step, new(Step))
	codec.Uints(c, &h.step.From, &h.step.Through)
	c.Bools(&h.step.Restart)
	h.step.Last.code(c)
	codeNames(c, &h.step.Offsets)
	c.Require(h.step.Through < 1<<seqBits && len(h.step.Offsets) <= maxStreamNames)
}

// Step says how far a parcel takes the copy of a stream.
type Step struct {
	// From is the Next of the latest Receipt. If the stream has moved on since, the step
	// is refused with InUse, so no message is copied twice.
	From uint64
	// Through is the first of the origin's offsets that is left for a later parcel.
	Through uint64
	// Restart says that the origin is a new stream of the same name, which counts afresh.
	Restart bool
	Last    Mark
	// Offsets are those that readers have stored at the origin, by name.
	Offsets map[string]uint64
}

// Mark describes the last message that was copied, so that a later run can tell whether
// it is reading the same stream. The machine only keeps it. The zero value is no mark.
type Mark struct{ Offset, Time, Checksum uint64 }

func (m *Mark) code(c *codec.Coder) { codec.Uints(c, &m.Offset, &m.Time, &m.Checksum) }

// Receipt answers a handover.
type Receipt struct {
	// Stored counts the parcel's messages that were taken. A stream takes all or none.
	Stored uint64
	// Room and RoomBytes are what a queue's length limits leave for more.
	Room, RoomBytes int64

	// Next is the first of the origin's offsets that a stream lacks.
	Next uint64
	Last Mark
	// Displaced messages found their offset taken, and got a later one.
	Displaced uint64
	// Unplaced counts the stored offsets that were left out, because a reader that went
	// on from there would pass over messages of the stream's own.
	Unplaced uint64
}

func (r *Receipt) code(c *codec.Coder) {
	codec.Uints(c, &r.Stored, &r.Next, &r.Displaced, &r.Unplaced)
	codec.Ints(c, &r.Room, &r.RoomBytes)
	r.Last.code(c)
}

// ParseReceipt decodes the reply to the Import of a ExportBatch.
func ParseReceipt(data []byte) (r Receipt, err error) {
	c := codec.Decoder(data)
	r.code(c)
	return r, c.In.Err()
}

// ExportBatch gathers messages from another broker for Batch.Import. An empty one asks for a Receipt.
type ExportBatch struct {
	// Origin is empty for a queue. For a stream it names the other broker, and messages need a Step.
	Origin string
	Step   *Step

	messages codec.Coder
	count    int
	scratch  []byte
}

// Add copies a queue's message, with its counts of deliveries. It arrives when it is imported.
func (p *ExportBatch) Add(m *Message, acquired, failed uint32) {
	p.add(storedMessage{span: 1, arrived: never, acquired: acquired, failed: failed}, m)
}

// AddAt copies a stream's message, or a native chunk of so many records. It keeps its
// time of arrival in Unix milliseconds, unless that is 0.
func (p *ExportBatch) AddAt(m *Message, offset uint64, records uint32, arrived int64) {
	p.add(storedMessage{id: MessageID(offset), span: records, arrived: cmp.Or(max(arrived, 0), never)}, m)
}

func (p *ExportBatch) add(s storedMessage, m *Message) {
	p.scratch = m.Append(p.scratch[:0])
	s.state, s.data = Ready, p.scratch
	s.code(&p.messages)
	p.count++
}

// Len returns how many messages and chunks the parcel holds.
func (p *ExportBatch) Len() int { return p.count }

// Full reports whether the parcel is to be sent before more is added.
func (p *ExportBatch) Full() bool {
	return p.count >= parcelMessages || len(p.messages.Out) >= parcelBytes
}

// Bytes returns the parcel as it stands.
func (p *ExportBatch) Bytes() []byte {
	return append(newParcel(label{version: parcelVersion, origin: p.Origin, handover: &handover{p.Step}}).Out, p.messages.Out...)
}

// CheckHandover returns why bytes are not those of a ExportBatch, or nil.
func CheckHandover(parcel []byte) error {
	l, err := openParcel(parcel, func(*storedMessage, *Message) {})
	if err == nil && l.handover == nil {
		return errors.New("it is from an older release, whose parcels take no notice of limits")
	}
	return err
}

// takeOver applies a handover that has been checked.
func (im *importer) takeOver(parcel []byte, l label) Reply {
	var receipt Receipt
	switch {
	case im.stream == nil:
		im.fillQueue(parcel, &receipt)
	case l.origin == "":
		return Reply{Status: Unsupported}
	default:
		if status := im.continueCopy(parcel, l, &receipt); status != OK {
			return Reply{Status: status}
		}
	}
	im.tick()
	var c codec.Coder
	receipt.code(&c)
	return Reply{Data: c.Out}
}

func (im *importer) fillQueue(parcel []byte, receipt *Receipt) {
	full := false
	_, _ = openParcel(parcel, func(s *storedMessage, msg *Message) {
		if full = full || im.wouldOverflow(len(msg.Body)); !full {
			im.add(s, msg)
			receipt.Stored++
		}
	})
	taken := im.occupiedOnReturn()
	receipt.Room, receipt.RoomBytes = im.config.MaxLength.roomBeyond(taken.count), im.config.MaxLengthBytes.roomBeyond(taken.bytes)
}

func (l Limit) roomBeyond(taken int64) int64 {
	if !l.Set {
		return math.MaxInt64
	}
	return max(l.Value-taken, 0)
}

// copyState is how far a stream has been copied from one origin. It is kept among the
// stream's publisher references, so snapshots and backups carry it as they do those.
type copyState struct {
	next uint64
	last Mark
	// ownFrom is the offset from which the stream may differ from its origin.
	ownFrom uint64
}

const noOwnMessages = math.MaxUint64

func (c *copyState) fields(origin string) map[string]*uint64 {
	return map[string]*uint64{
		origin: &c.next, origin + ":own": &c.ownFrom,
		origin + ":offset": &c.last.Offset, origin + ":time": &c.last.Time, origin + ":checksum": &c.last.Checksum,
	}
}

func (im *importer) continueCopy(parcel []byte, l label, receipt *Receipt) Status {
	s, step := im.stream, l.handover.step
	state, newNames := copyState{ownFrom: noOwnMessages}, 0
	fields := state.fields(l.origin)
	for name, field := range fields {
		if value, known := s.sequences[name]; known {
			*field = value
		} else {
			newNames++
		}
	}
	receipt.Next, receipt.Last = state.next, state.last
	switch {
	case len(s.sequences)+newNames > maxStreamNames || step != nil && len(s.offsets)+s.unknownReaders(step.Offsets) > maxStreamNames:
		return TooMany
	case step == nil:
		return OK
	case step.From != state.next:
		return InUse
	case step.Restart:
		state.ownFrom = 0
	case s.lane.Next() != state.next:
		state.ownFrom = min(state.ownFrom, state.next)
	}
	// Retention removes the oldest first, and those would be messages that only this stream has.
	if im.mixed = state.ownFrom != noOwnMessages; im.mixed && im.config.MaxLengthBytes.exceededBy(s.bytes+int64(len(parcel))) {
		return OK
	}
	im.appendCopies(parcel, step.Through, receipt)
	for name, offset := range step.Offsets {
		if offset < state.ownFrom {
			setName(&s.offsets, name, offset)
		} else {
			receipt.Unplaced++
		}
	}
	state.next, state.last = step.Through, step.Last
	for name, field := range fields {
		setName(&s.sequences, name, *field)
	}
	receipt.Next, receipt.Last, receipt.Displaced = state.next, state.last, im.displaced
	return OK
}

func (s *stream) unknownReaders(offsets map[string]uint64) (count int) {
	for name := range offsets {
		if _, known := s.offsets[name]; !known {
			count++
		}
	}
	return count
}

func (im *importer) appendCopies(parcel []byte, through uint64, receipt *Receipt) {
	s, m := im.stream, im.machine
	im.latest[s.lane] = 0
	if n := len(s.segments); n > 0 {
		im.latest[s.lane] = s.segments[n-1].latest
	}
	_, _ = openParcel(parcel, func(stored *storedMessage, msg *Message) {
		im.add(stored, msg)
		receipt.Stored++
	})
	// RabbitMQ uses up an offset when a reader stores one. The filler for those takes the
	// last message's time, since later copies may be older than the present.
	now := m.now
	m.now = im.latest[s.lane]
	s.skipTo(through)
	m.now = now
}
