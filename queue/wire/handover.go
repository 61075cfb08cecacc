package wire

import (
	"cmp"
	"math"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// Handover marks an export batch from another broker, for a queue that may already be in use.
//
// Invariant: it removes no message. The queue stores those that fit, from the first on,
// and its Receipt says how many that was. The rest are still the other broker's.
//
//	handover: has step u8 | [from | through | restart u8 | last | stored offsets]
//	mark:     offset | time | checksum
type Handover struct{ Step *Step }

func (h *Handover) code(c *codec.Coder) {
	if !c.Present(h.Step != nil) {
		return
	}
	h.Step = cmp.Or(h.Step, new(Step))
	codec.Uints(c, &h.Step.From, &h.Step.Through)
	c.Bools(&h.Step.Restart)
	h.Step.Last.code(c)
	CodeNames(c, &h.Step.Offsets)
	c.Require(h.Step.Through < 1<<SeqBits && len(h.Step.Offsets) <= MaxStreamNames)
}

// Step says how far an export batch takes the copy of a stream.
type Step struct {
	// From is the Next of the latest Receipt. If the stream has moved on since, the step
	// is refused with InUse, so no message is copied twice.
	From uint64
	// Through is the first of the origin's offsets that is left for a later batch.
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
	// Stored counts the batch's messages that were taken. A stream takes all or none.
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

// Code writes or reads the receipt.
func (r *Receipt) Code(c *codec.Coder) {
	codec.Uints(c, &r.Stored, &r.Next, &r.Displaced, &r.Unplaced)
	codec.Ints(c, &r.Room, &r.RoomBytes)
	r.Last.code(c)
}

// ParseReceipt decodes the reply to the Import of an ExportBatch.
func ParseReceipt(data []byte) (r Receipt, err error) {
	c := codec.Decoder(data)
	r.Code(c)
	return r, c.In.Err()
}

// ExportBatch gathers messages from another broker for Batch.Import. An empty one asks for a Receipt.
type ExportBatch struct {
	// Origin is empty for a queue. For a stream it names the other broker, and messages need a Step.
	Origin string
	Step   *Step

	ExportWriter
}

// Add copies a queue's message, with its counts of deliveries. It arrives when it is imported.
func (p *ExportBatch) Add(m *message.Message, acquired, failed uint32) {
	p.Put(Exported{Span: 1, State: Ready, Arrived: math.MaxInt64, Acquired: acquired, Failed: failed}, m)
}

// AddAt copies a stream's message, or a native chunk of so many records. It keeps its
// time of arrival in Unix milliseconds, unless that is 0.
func (p *ExportBatch) AddAt(m *message.Message, offset uint64, records uint32, arrived int64) {
	p.Put(Exported{ID: MessageID(offset), Span: records, State: Ready, Arrived: cmp.Or(max(arrived, 0), math.MaxInt64)}, m)
}

// Bytes returns the batch as it stands.
func (p *ExportBatch) Bytes() []byte {
	return p.Labelled(ExportLabel{Version: ExportVersion, Origin: p.Origin, Handover: &Handover{p.Step}})
}
