package message

import (
	"bytes"
	"encoding/binary"

	"github.com/warrenmq/warren/internal/codec"
)

// Message is a published message. The slices of a decoded one point into the
// bytes that it was decoded from.
//
//	flags u8 | exchange u8+bytes | key u8+bytes | [extras] | properties u32+bytes | body
//	extras, each if its flag is set: priority u8, TTL varint, then together
//	deliver-at, acquired, failed (varints), moved u8 and the BCC keys
type Message struct {
	Exchange, RoutingKey []byte // At most 255 bytes each.
	// Properties are the property flags and list of the content header as the
	// publisher sent them, less the BCC header.
	Properties []byte
	Body       []byte

	// The publisher's side copies these out of the properties.
	Persistent  bool
	HasPriority bool
	Priority    uint8
	TTL         Limit    // From expiration.
	DeliverAt   int64    // From x-deliver-at, in Unix milliseconds; 0 if absent.
	BCC         []string // Kept for dead-lettering.

	// DeadLettered says that the broker wrote the x-death header, so it is continued.
	DeadLettered bool
	// SoleKey says that a dead letter is routed without its CC and BCC keys.
	SoleKey bool
	// Moved says that an operator moved the message, so it is never a duplicate.
	Moved bool
	// AtLeastOnce says that a dead letter died under that strategy, and so must not be dropped
	// on its way, whatever becomes of its queue's policy.
	AtLeastOnce bool
	// Native says that Body holds entries of the stream protocol, for a stream.
	Native bool

	Acquired, Failed uint32 // Counts brought along from an earlier place in a queue.
}

const (
	flagPersistent = 1 << iota
	flagPriority
	flagTTL
	flagRare
	flagDeadLettered
	flagSoleKey
	flagNative
	flagAtLeastOnce
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Append encodes the message.
func (m *Message) Append(b []byte) []byte {
	rare := m.DeliverAt != 0 || m.Acquired != 0 || m.Failed != 0 || m.Moved || len(m.BCC) > 0
	flags := flagIf(m.Persistent, flagPersistent) | flagIf(m.HasPriority, flagPriority) | flagIf(m.TTL.Set, flagTTL) |
		flagIf(rare, flagRare) | flagIf(m.DeadLettered, flagDeadLettered) | flagIf(m.SoleKey, flagSoleKey) |
		flagIf(m.Native, flagNative) | flagIf(m.AtLeastOnce, flagAtLeastOnce)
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
	b = binary.LittleEndian.AppendUint32(b, uint32(len(m.Properties)))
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
	m.DeadLettered, m.SoleKey, m.Native = flags&flagDeadLettered != 0, flags&flagSoleKey != 0, flags&flagNative != 0
	m.Priority, m.TTL, m.DeliverAt, m.Acquired, m.Failed, m.Moved, m.BCC = 0, Limit{}, 0, 0, 0, false, nil
	b = b[at:]
	if flags&(flagPriority|flagTTL|flagRare) != 0 {
		b = m.decodeExtras(flags, b)
	}
	if len(b) < 4 || uint64(len(b)-4) < uint64(binary.LittleEndian.Uint32(b)) {
		return codec.ErrMalformed
	}
	end := 4 + int(binary.LittleEndian.Uint32(b))
	m.Properties, m.Body = b[4:end], b[end:]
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
	return clone
}

// Limit is a number that may be absent, where zero would mean something.
type Limit struct {
	Value int64
	Set   bool
}

// ExceededBy reports whether the limit is set and n is above it.
func (l Limit) ExceededBy(n int64) bool { return l.Set && n > l.Value }
