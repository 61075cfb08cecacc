package message

import (
	"bytes"
	"encoding/binary"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// Format says how a message's Properties and Body are encoded.
type Format uint8

// The formats. The numbers are stored: only add to them.
const (
	// AMQP091 has the property flags and list of a content header, less the BCC header.
	AMQP091 Format = iota
	// StreamEntries is a chunk of the stream protocol's entries, which only a stream takes.
	// See ChunkBuilder.
	StreamEntries
	// BatchReference stands for one message of a stream's sub-entry batch, which the machine
	// hands out unexpanded. It is never stored. See Batch.
	BatchReference
)

// MaxDelay is ten years in milliseconds. A longer delay is cut to it, so that no time overflows.
const MaxDelay = 315_360_000_000

// Message is a published message. The slices of a decoded one point into the
// bytes that it was decoded from.
//
//	flags u8 | exchange u8+bytes | key u8+bytes | [extras] | length u32 | [extension] | properties | body
//	extras, each if its flag is set: priority u8, TTL varint, then together
//	           deliver-at, acquired, failed (varints), moved u8 and the BCC keys
//	extension: format u8 | group | delay | annotations
//
// The length is that of the properties. The first feature level used up the flags, so
// feature.Safekeeping keeps two more in the length's top bits, where they cost no byte.
// Without an extension, a flag tells the first two formats apart.
type Message struct {
	Exchange, RoutingKey []byte // At most 255 bytes each.
	// Properties and Body are the publisher's bytes, in Format.
	Properties, Body []byte
	Format           Format

	// The publisher's side copies these out of the properties.
	Persistent  bool
	HasPriority bool
	Priority    uint8
	// Described says that Group and Delay were copied too. A message that has been through
	// the first level's encoding, as in a backup, has them only in its properties.
	Described bool
	Group     []byte   // From x-group-id; empty if absent.
	Delay     int64    // From x-delay, in milliseconds; 0 if absent or served.
	TTL       Limit    // From expiration.
	DeliverAt int64    // From x-deliver-at, in Unix milliseconds; 0 if absent.
	BCC       []string // Kept for dead-lettering.

	// The rest is the broker's own.
	Annotations Annotations
	// DeadLettered says that the broker wrote the history of deaths, so it is continued.
	DeadLettered bool
	// SoleKey says that a dead letter is routed without its CC and BCC keys.
	SoleKey bool
	// Moved says that an operator moved the message, so it is never a duplicate.
	Moved bool
	// AtLeastOnce says that a dead letter died under that strategy, and so must not be dropped
	// on its way, whatever becomes of its queue's policy.
	AtLeastOnce bool
	// Acquired and Failed are the counts brought along from an earlier place in a queue.
	Acquired, Failed uint32
}

const (
	flagPersistent = 1 << iota
	flagPriority
	flagTTL
	flagRare
	flagDeadLettered
	flagSoleKey
	flagStreamEntries
	flagAtLeastOnce
)

// The flags in the length of the properties.
const (
	flagDescribed = 1 << 31
	flagExtended  = 1 << 30
	lengthMask    = flagExtended - 1
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// LowestLevel returns the lowest feature level at which Append loses nothing but what
// can be read from the properties again.
func (m *Message) LowestLevel() feature.Level {
	if m.Format > StreamEntries || len(m.Annotations) > 0 {
		return feature.Safekeeping
	}
	return feature.First
}

func (m *Message) needsExtension() bool {
	return m.Described && (len(m.Group) > 0 || m.Delay != 0) || m.LowestLevel() > feature.First
}

// Append encodes the message so that a node of that feature level can read it.
func (m *Message) Append(b []byte, level feature.Level) []byte {
	rare := m.DeliverAt != 0 || m.Acquired != 0 || m.Failed != 0 || m.Moved || len(m.BCC) > 0
	flags := flagIf(m.Persistent, flagPersistent) | flagIf(m.HasPriority, flagPriority) | flagIf(m.TTL.Set, flagTTL) |
		flagIf(rare, flagRare) | flagIf(m.DeadLettered, flagDeadLettered) | flagIf(m.SoleKey, flagSoleKey) |
		flagIf(m.Format == StreamEntries, flagStreamEntries) | flagIf(m.AtLeastOnce, flagAtLeastOnce)
	b = append(append(b, flags, byte(len(m.Exchange))), m.Exchange...)
	b = append(append(b, byte(len(m.RoutingKey))), m.RoutingKey...)
	if m.HasPriority {
		b = append(b, m.Priority)
	}
	if m.TTL.Set {
		b = codec.AppendInt(b, m.TTL.Value)
	}
	if rare {
		b = codec.AppendInt(b, m.DeliverAt)
		b = codec.AppendUint(b, uint64(m.Acquired))
		b = codec.AppendUint(b, uint64(m.Failed))
		b = codec.AppendBool(b, m.Moved)
		b = codec.AppendStrings(b, m.BCC)
	}
	length := uint32(len(m.Properties))
	if level >= feature.Safekeeping && m.Described {
		length |= flagDescribed
	}
	if level >= feature.Safekeeping && m.needsExtension() {
		b = append(binary.LittleEndian.AppendUint32(b, length|flagExtended), byte(m.Format))
		b = codec.AppendBytes(codec.AppendInt(codec.AppendBytes(b, m.Group), m.Delay), m.Annotations)
	} else {
		b = binary.LittleEndian.AppendUint32(b, length)
	}
	return append(append(b, m.Properties...), m.Body...)
}

// Decode overwrites the message with what Append encoded.
func (m *Message) Decode(b []byte) error {
	if len(b) < 3 || len(b) < 3+int(b[1]) {
		return codec.ErrMalformed
	}
	flags, keyAt := b[0], 3+int(b[1])
	at := keyAt + int(b[keyAt-1])
	if len(b) < at {
		return codec.ErrMalformed
	}
	m.Exchange, m.RoutingKey = b[2:keyAt-1], b[keyAt:at]
	m.Persistent, m.HasPriority, m.AtLeastOnce = flags&flagPersistent != 0, flags&flagPriority != 0, flags&flagAtLeastOnce != 0
	m.DeadLettered, m.SoleKey = flags&flagDeadLettered != 0, flags&flagSoleKey != 0
	m.Format = Format(flagIf(flags&flagStreamEntries != 0, byte(StreamEntries)))
	m.Priority, m.TTL, m.DeliverAt, m.Acquired, m.Failed, m.Moved, m.BCC = 0, Limit{}, 0, 0, 0, false, nil
	b = b[at:]
	if flags&(flagPriority|flagTTL|flagRare) != 0 {
		b = m.decodeExtras(flags, b)
	}
	if len(b) < 4 {
		return codec.ErrMalformed
	}
	length, b := binary.LittleEndian.Uint32(b), b[4:]
	m.Described, m.Group, m.Delay, m.Annotations = length&flagDescribed != 0, nil, 0, nil
	if length&flagExtended != 0 {
		r := codec.NewReader(b)
		m.Format, m.Group, m.Delay, m.Annotations = Format(r.Byte()), r.Bytes(), r.Int(), r.Bytes()
		// A needless extension would pass for the first level's encoding, which older nodes could not read.
		if b = r.Rest(); r.Err() != nil || !m.needsExtension() {
			return codec.ErrMalformed
		}
	}
	end := int(length & lengthMask)
	if len(b) < end {
		return codec.ErrMalformed
	}
	m.Properties, m.Body = b[:end], b[end:]
	return nil
}

// decodeExtras returns what follows the extras, or nothing if they are malformed.
func (m *Message) decodeExtras(flags byte, b []byte) []byte {
	r := codec.NewReader(b)
	if flags&flagPriority != 0 {
		m.Priority = r.Byte()
	}
	if flags&flagTTL != 0 {
		m.TTL = Limit{Value: r.Int(), Set: true}
	}
	if flags&flagRare != 0 {
		m.DeliverAt, m.Acquired, m.Failed = r.Int(), uint32(r.Uint()), uint32(r.Uint())
		m.Moved, m.BCC = r.Bool(), r.Strings()
	}
	return r.Rest()
}

// MarkMoved prepares a delivered message to start afresh in a queue. With redelivered, a
// quorum queue flags it so.
func (m *Message) MarkMoved(redelivered bool) {
	m.Moved, m.Acquired, m.Failed = true, uint32(flagIf(redelivered, 1)), 0
}

// Clone returns a message that does not point into the bytes that m was decoded from.
func (m *Message) Clone() Message {
	clone := *m
	clone.Exchange, clone.RoutingKey = bytes.Clone(m.Exchange), bytes.Clone(m.RoutingKey)
	clone.Properties, clone.Body = bytes.Clone(m.Properties), bytes.Clone(m.Body)
	clone.Group, clone.Annotations = bytes.Clone(m.Group), bytes.Clone(m.Annotations)
	return clone
}

// Record is an encoded Message in its place: it takes Span sequences from Seq on, and arrived
// At. In a stream the sequences are offsets, and only a native chunk takes several.
type Record struct {
	Seq  uint64
	Span uint32
	At   int64
	Data []byte
}

// End returns the sequence after the record's last.
func (r *Record) End() uint64 { return r.Seq + uint64(r.Span) }

// Limit is a number that may be absent, where zero would mean something.
type Limit struct {
	Value int64
	Set   bool
}

// ExceededBy reports whether the limit is set and n is above it.
func (l Limit) ExceededBy(n int64) bool { return l.Set && n > l.Value }
