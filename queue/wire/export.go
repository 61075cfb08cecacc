package wire

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
)

// An export batch carries some of a queue's contents to another cluster:
//
//	version | origin | has positions u8 | [next | groups | sequences | offsets] | [handover] | [parked] | stored message...
//	stored message: id | span | state | [reason, if parked] | [target | shared u8, if on a waitlist] | arrived | due | acquired | failed | length + Message
//
// Numbers are varints. Only a stream has positions or an origin, which names the broker that
// its messages are copied from. Only version 2 has parked messages, waitlists, the offsets that each
// group of the positions has parked, messages in the second level's encoding, or a Handover. A batch is
// written in version 1 unless it needs more, so that any release restores it.
const (
	FirstExportVersion = 1
	ExportVersion      = 2 // From feature.Safekeeping on.
)

// An export batch ends at either of these, so that neither making nor applying it stalls a shard.
const (
	MaxExportMessages = 4096
	MaxExportBytes    = 1 << 20
)

// Exported is one message of an export batch, and where it stood in its queue. Span counts
// the offsets that it takes up, and Data is its encoding.
type Exported struct {
	ID               MessageID
	Span             uint32
	State            State
	Reason           message.Reason // Why it is parked.
	Target           Target         // Whose waitlist it is on.
	Shared           bool
	Arrived, Due     int64
	Acquired, Failed uint32
	Data             []byte
}

// OnWaitlist reports whether the message waits for its Target.
func (s *Exported) OnWaitlist() bool {
	return s.State == Forwarding && s.ID.Slot() >= FirstWaitlistSlot
}

// Code writes or reads the message. Data is read without a copy.
func (s *Exported) Code(c *codec.Coder) {
	codec.Uints(c, &s.ID)
	codec.Uints(c, &s.Span)
	if codec.Uints(c, &s.State); s.State == Parked {
		codec.Uints(c, &s.Reason)
	} else if s.OnWaitlist() {
		s.Target.Code(c)
		c.Bools(&s.Shared)
	}
	codec.Ints(c, &s.Arrived, &s.Due)
	codec.Uints(c, &s.Acquired, &s.Failed)
	if c.Reading() {
		s.Data = c.In.Bytes()
	} else {
		c.Out = codec.AppendBytes(c.Out, s.Data)
	}
}

// Positions is how far a stream, and each of its readers and publishers, has got.
type Positions struct {
	Next               uint64
	Groups             map[string]uint64
	Sequences, Offsets map[string]uint64
	Parked             map[string]*seqset.Set // By group.
}

func (p *Positions) codeParked(c *codec.Coder) {
	if c.Reading() {
		p.Parked = map[string]*seqset.Set{}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Groups)) {
		if c.Reading() {
			p.Parked[name] = new(seqset.Set)
		}
		p.Parked[name].Code(c)
	}
}

func (p *Positions) code(c *codec.Coder) {
	codec.Uints(c, &p.Next)
	CodeNames(c, &p.Groups)
	CodeNames(c, &p.Sequences)
	CodeNames(c, &p.Offsets)
	c.Require(p.Next < 1<<SeqBits && len(p.Groups) <= MaxConsumerGroups && max(len(p.Sequences), len(p.Offsets)) <= MaxStreamNames)
}

// ExportLabel is what comes before an export batch's messages.
type ExportLabel struct {
	Version   uint64
	Origin    string
	Positions *Positions
	Handover  *Handover
}

func (l *ExportLabel) code(c *codec.Coder) {
	if c.Reading() {
		l.Version = c.In.Version("an export batch", ExportVersion)
	} else {
		c.Out = codec.AppendUint(c.Out, max(l.Version, FirstExportVersion))
	}
	c.Texts(&l.Origin)
	c.Require(len(l.Origin) <= math.MaxUint8)
	if c.Present(l.Positions != nil) {
		l.Positions = cmp.Or(l.Positions, new(Positions))
		l.Positions.code(c)
	}
	if l.Version > FirstExportVersion && c.Present(l.Handover != nil) {
		l.Handover = cmp.Or(l.Handover, new(Handover))
		l.Handover.code(c)
		c.Require(l.Positions == nil && (l.Origin != "" || l.Handover.Step == nil))
	}
	if l.Version > FirstExportVersion && l.Positions != nil {
		l.Positions.codeParked(c)
	}
}

// StartExportBatch returns the bytes that come before the messages of a batch.
func StartExportBatch(l ExportLabel) []byte { return codec.Encode(l.code) }

// ExportWriter gathers the messages of one export batch. The zero value is empty.
type ExportWriter struct {
	messages codec.Coder
	count    int
	version  uint64 // The lowest that holds the messages, or 0 for the first.
	scratch  []byte
}

// Put encodes a message at the lowest level that holds it, so that as many releases as
// possible can restore the batch.
func (w *ExportWriter) Put(stored Exported, msg *message.Message) {
	level := msg.LowestLevel()
	if level > feature.First || stored.State == Parked || stored.OnWaitlist() {
		w.version = ExportVersion
	}
	w.scratch = msg.Append(w.scratch[:0], level)
	stored.Data = w.scratch
	stored.Code(&w.messages)
	w.count++
}

// Len returns how many messages and chunks the batch holds.
func (w *ExportWriter) Len() int { return w.count }

// Full reports whether the batch is to be sent before more is added.
func (w *ExportWriter) Full() bool {
	return w.count >= MaxExportMessages || len(w.messages.Out) >= MaxExportBytes
}

// Labelled returns the batch as it stands, under a label.
func (w *ExportWriter) Labelled(l ExportLabel) []byte {
	l.Version = max(l.Version, w.version)
	return append(StartExportBatch(l), w.messages.Out...)
}

// ReadExportBatch calls visit with each message, having checked it. It leaves the check of
// properties and bodies to wellFormed, which may be nil for a batch that has passed before.
func ReadExportBatch(batch []byte, wellFormed func(*message.Message) bool, visit func(*Exported, *message.Message)) (l ExportLabel, err error) {
	c := codec.Decoder(batch)
	l.code(c)
	var stored Exported
	var msg message.Message
	for count := 1; c.In.Len() > 0 && !c.Failed(); count++ {
		stored.Code(c)
		c.Require(count <= MaxExportMessages && !c.Failed() && msg.Decode(stored.Data) == nil && stored.plausible(&msg))
		c.Require(l.Version > FirstExportVersion || stored.fitsFirstVersion(&msg))
		c.Require(c.Failed() || wellFormed == nil || wellFormed(&msg))
		if !c.Failed() {
			visit(&stored, &msg)
		}
	}
	return l, c.In.Err()
}

func (s *Exported) fitsFirstVersion(msg *message.Message) bool {
	return s.State != Parked && !s.OnWaitlist() && !msg.Described && msg.LowestLevel() == feature.First
}

// latestTime is so far off that adding any TTL or delay to it cannot overflow.
const latestTime = 1 << 60

func (s *Exported) plausible(msg *message.Message) bool {
	if s.Reason > message.Unframeable || min(s.Arrived, s.Due, msg.TTL.Value, msg.DeliverAt, msg.Delay) < 0 || max(s.Due, msg.TTL.Value) > latestTime {
		return false
	}
	if msg.Format != message.StreamEntries {
		return s.Span == 1
	}
	chunk, err := msg.NativeChunk()
	return err == nil && s.Span > 0 && s.Span == chunk.Records
}
