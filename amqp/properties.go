package amqp

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Property names one of a message's properties. Its value is its flag on the
// wire, so several can be combined with |.
type Property uint16

// The properties, in wire order.
const (
	ContentType Property = 1 << (15 - iota)
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	MessageTime // The timestamp property.
	MessageType // The type property.
	UserID
	AppID
	ClusterID

	propertyCount  = 14
	textProperties = ^(Headers | DeliveryMode | Priority | MessageTime)
)

func (p Property) index() int { return bits.LeadingZeros16(uint16(p)) }

// Properties is an index into the bytes that follow the body size in a content
// header, which it borrows:
//
//	flags: 2 | each present property, in order
//
// The zero value is a message without properties.
type Properties struct {
	raw     []byte
	present Property
	start   [propertyCount]uint32 // Meaningful only where present.
}

// Parse checks raw, headers included, and indexes it, without allocating. The
// only change it ever makes to raw is to rewrite a header's tag 'L' to 'l'.
func (p *Properties) Parse(raw []byte) error {
	if err := p.Index(raw); err != nil {
		return err
	}
	if err := checkTable(p.Headers(), 1); err != nil {
		p.raw, p.present = nil, 0
		return err
	}
	return nil
}

// Index is Parse for bytes that have passed it before: it does not look inside
// the headers.
func (p *Properties) Index(raw []byte) error {
	p.raw, p.present = nil, 0
	if len(raw) < 2 {
		return Errorf(FrameError, "the content header has no property flags")
	}
	present, at := Property(binary.BigEndian.Uint16(raw)), 2
	if present&(ClusterID-1) != 0 {
		return Errorf(FrameError, "unknown property flags %#04x", uint16(present))
	}
	for left := present; left != 0; {
		i := left.index()
		property := ContentType >> i
		left &^= property
		p.start[i] = uint32(at)
		size := propertySize(property, raw[at:])
		if size > uint64(len(raw)-at) {
			return Errorf(FrameError, "a property runs past the end of the content header")
		}
		at += int(size)
	}
	if at != len(raw) {
		return Errorf(FrameError, "%d stray bytes follow the properties", len(raw)-at)
	}
	p.raw, p.present = raw, present
	return nil
}

// propertySize returns the size of the property that starts b, or more than
// len(b) if b is too short to tell.
func propertySize(property Property, b []byte) uint64 {
	switch {
	case property == MessageTime:
		return 8
	case property == Headers && len(b) >= 4:
		return 4 + uint64(binary.BigEndian.Uint32(b))
	case property == Headers:
		return 4
	case property&textProperties != 0 && len(b) > 0:
		return 1 + uint64(b[0])
	}
	return 1
}

// encoded returns a property as it is on the wire, or nil if it is absent.
func (p *Properties) encoded(property Property) []byte {
	if !p.Has(property) {
		return nil
	}
	b := p.raw[p.start[property.index()]:]
	size := propertySize(property, b)
	return b[:size:size]
}

// Raw returns the bytes that were parsed.
func (p *Properties) Raw() []byte {
	if p.raw == nil {
		return []byte{0, 0}
	}
	return p.raw
}

// Has reports whether any of the given properties is present.
func (p *Properties) Has(property Property) bool { return p.present&property != 0 }

// Text returns a short-string property, or nil if it is absent or of another type.
func (p *Properties) Text(property Property) []byte {
	if !p.Has(property & textProperties) {
		return nil
	}
	return p.encoded(property)[1:]
}

// Headers returns the headers, which are empty if absent.
func (p *Properties) Headers() RawTable {
	if !p.Has(Headers) {
		return nil
	}
	return p.encoded(Headers)[4:]
}

// DeliveryMode returns the delivery mode, or 0 if it is absent.
func (p *Properties) DeliveryMode() uint8 { return p.octet(DeliveryMode) }

// Persistent reports whether the delivery mode is 2.
func (p *Properties) Persistent() bool { return p.DeliveryMode() == 2 }

// Priority returns the priority, or 0 if it is absent.
func (p *Properties) Priority() uint8 { return p.octet(Priority) }

func (p *Properties) octet(property Property) uint8 {
	if !p.Has(property) {
		return 0
	}
	return p.raw[p.start[property.index()]]
}

// Timestamp returns the timestamp in Unix seconds, or 0 if it is absent.
func (p *Properties) Timestamp() int64 {
	if !p.Has(MessageTime) {
		return 0
	}
	return int64(binary.BigEndian.Uint64(p.encoded(MessageTime)))
}

// Setting gives one property other than Headers a value.
type Setting struct {
	Property Property
	Text     string // Cut to MaxShortString.
	Number   int64  // For DeliveryMode, Priority and MessageTime.
}

// Edit is a change to properties. Removals come first.
type Edit struct {
	Remove        Property
	Set           []Setting
	RemoveHeaders []string
	SetHeaders    Table // Replaces headers of the same names. If not nil, Headers is present.
}

// AppendEdited appends the properties with e applied. Whatever e does not name
// keeps its bytes. b must not overlap the parsed bytes.
func (p *Properties) AppendEdited(b []byte, e Edit) []byte {
	present := p.present &^ e.Remove
	for _, s := range e.Set {
		present |= s.Property
	}
	if e.SetHeaders != nil {
		present |= Headers
	}
	b = binary.BigEndian.AppendUint16(b, uint16(present))
	for property := ContentType; property >= ClusterID; property >>= 1 {
		if present&property == 0 {
			continue
		}
		i := slices.IndexFunc(e.Set, func(s Setting) bool { return s.Property == property })
		switch {
		case property == Headers:
			b = p.appendHeaders(b, &e)
		case i < 0:
			b = append(b, p.encoded(property)...)
		case property == MessageTime:
			b = binary.BigEndian.AppendUint64(b, uint64(e.Set[i].Number))
		case property&textProperties != 0:
			b = appendShort(b, e.Set[i].Text)
		default:
			b = append(b, byte(e.Set[i].Number))
		}
	}
	return b
}

func (p *Properties) appendHeaders(b []byte, e *Edit) []byte {
	b = append(b, 0, 0, 0, 0)
	start := len(b)
	if e.Remove&Headers == 0 {
		for name, v := range p.Headers().All() {
			if !e.replacesHeader(name) {
				b = v.Append(appendShort(b, name))
			}
		}
	}
	b = e.SetHeaders.Append(b)
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

func (e *Edit) replacesHeader(name []byte) bool {
	return slices.ContainsFunc(e.RemoveHeaders, func(s string) bool { return s == string(name) }) ||
		slices.ContainsFunc(e.SetHeaders, func(f Field) bool { return f.Name == string(name) })
}
