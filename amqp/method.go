package amqp

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

// Method is a pointer to one of this package's method structs. On the wire:
//
//	class id: 2 | method id: 2 | arguments
type Method interface {
	ID() MethodID
	// walk names each argument once, in wire order, for both directions.
	walk(c *coder)
}

// PeekMethod returns the id in a method frame's payload, or 0 if it has none.
func PeekMethod(payload []byte) MethodID {
	if len(payload) < 4 {
		return 0
	}
	return MethodID(binary.BigEndian.Uint32(payload))
}

// DecodeMethod decodes the payload of a method frame. Only a BasicPublish
// borrows from it.
func DecodeMethod(payload []byte) (Method, error) {
	id := PeekMethod(payload)
	_, m := id.describe()
	if m == nil {
		return nil, &Error{FrameError, id, "unknown method " + id.String()}
	}
	c := coder{b: payload[4:]}
	m.walk(&c)
	if err := c.finish(id); err != nil {
		return nil, err
	}
	return m, nil
}

// AppendMethod appends a method frame. Short strings are cut to MaxShortString.
func AppendMethod(b []byte, channel uint16, m Method) []byte {
	b = beginFrame(b, FrameMethod, channel, 0)
	start := len(b)
	c := coder{b: binary.BigEndian.AppendUint32(b, uint32(m.ID())), encoding: true}
	m.walk(&c)
	binary.BigEndian.PutUint32(c.b[start-4:], uint32(len(c.b)-start))
	return append(c.b, frameEnd)
}

// Decode is DecodeMethod without allocation, for a payload whose id is known.
func (m *BasicPublish) Decode(payload []byte) error {
	c := coder{b: payload}
	c.take(4)
	m.walk(&c)
	return c.finish(BasicPublishID)
}

// Decode is DecodeMethod without allocation, for a payload whose id is known.
func (m *BasicAck) Decode(payload []byte) error {
	c := coder{b: payload}
	c.take(4)
	m.walk(&c)
	return c.finish(BasicAckID)
}

// coder appends arguments to b, or consumes them from it.
type coder struct {
	b        []byte
	encoding bool
	fault    string // The first thing wrong with the input.
}

func (c *coder) finish(id MethodID) error {
	if c.fault == "" && len(c.b) == 0 {
		return nil
	}
	c.fail("stray bytes follow the arguments")
	return &Error{FrameError, id, fmt.Sprintf("cannot decode %v: %s", id, c.fault)}
}

func (c *coder) fail(fault string) {
	if c.fault == "" {
		c.fault = fault
	}
	c.b = nil
}

func (c *coder) take(n uint64) []byte {
	if n > uint64(len(c.b)) {
		c.fail("the arguments end early")
		return nil
	}
	taken := c.b[:n:n]
	c.b = c.b[n:]
	return taken
}

// number writes v in size bytes and returns it, or returns what it reads.
func (c *coder) number(v, size uint64) uint64 {
	if c.encoding {
		for ; size > 0; size-- {
			c.b = append(c.b, byte(v>>(8*(size-1))))
		}
		return v
	}
	v = 0
	for _, octet := range c.take(size) {
		v = v<<8 | uint64(octet)
	}
	return v
}

func codeNumber[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *T, size uint64) {
	if n := T(c.number(uint64(*v), size)); !c.encoding {
		*v = n
	}
}

func (c *coder) octet(v *uint8)     { codeNumber(c, v, 1) }
func (c *coder) short(v *uint16)    { codeNumber(c, v, 2) }
func (c *coder) long(v *uint32)     { codeNumber(c, v, 4) }
func (c *coder) longLong(v *uint64) { codeNumber(c, v, 8) }
func (c *coder) code(v *ReplyCode)  { codeNumber(c, v, 2) }
func (c *coder) cause(v *MethodID)  { codeNumber(c, v, 4) }

// bits packs flags into one octet, lowest bit first.
func (c *coder) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		packed |= bit(*flag) << i
	}
	if c.octet(&packed); !c.encoding {
		for i, flag := range flags {
			*flag = packed>>i&1 != 0
		}
	}
}

func (c *coder) borrowed(v *[]byte) {
	if c.encoding {
		c.b = appendShort(c.b, *v)
		return
	}
	*v = c.take(c.number(0, 1))
}

func (c *coder) shortString(v *string) {
	if c.encoding {
		c.b = appendShort(c.b, *v)
		return
	}
	*v = string(c.take(c.number(0, 1)))
}

// name is a short string that has to be UTF-8.
func (c *coder) name(v *string) {
	if c.shortString(v); !c.encoding && !utf8.ValidString(*v) {
		c.fail("Malformed UTF-8 in shortstr")
	}
}

func (c *coder) longString(v *string) {
	size := c.number(uint64(len(*v)), 4)
	if c.encoding {
		c.b = append(c.b, *v...)
		return
	}
	*v = string(c.take(size))
}

func (c *coder) table(v *Table) {
	size := c.number(0, 4)
	if c.encoding {
		start := len(c.b)
		c.b = v.Append(c.b)
		binary.BigEndian.PutUint32(c.b[start-4:], uint32(len(c.b)-start))
		return
	}
	var err error
	if *v, err = DecodeTable(c.take(size)); err != nil {
		c.fail(err.Error())
	}
}

// The reserved arguments are written as zero and ignored when read.
func (c *coder) reservedShort()       { c.number(0, 2) }
func (c *coder) reservedBit()         { c.number(0, 1) }
func (c *coder) reservedShortString() { c.shortString(new(string)) }
func (c *coder) reservedLongString()  { c.longString(new(string)) }
