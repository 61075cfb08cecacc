package amqp

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/codec"
)

// This file codes the types that a method's arguments can have, in both directions.

// errNotUTF8 is worded as RabbitMQ words it, since clients are shown the text.
var errNotUTF8 = errors.New("Malformed UTF-8 in shortstr")

// bigEndian writes v in size bytes and returns it, or returns what it reads.
func bigEndian(c *codec.Coder, v, size uint64) uint64 {
	if !c.Reading() {
		for ; size > 0; size-- {
			c.Out = append(c.Out, byte(v>>(8*(size-1))))
		}
		return v
	}
	v = 0
	for _, octet := range c.In.Take(size) {
		v = v<<8 | uint64(octet)
	}
	return v
}

func codeNumber[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec.Coder, v *T, size uint64) {
	if n := T(bigEndian(c, uint64(*v), size)); c.Reading() {
		*v = n
	}
}

func codeOctet(c *codec.Coder, v *uint8)        { codeNumber(c, v, 1) }
func codeShort[T ~uint16](c *codec.Coder, v *T) { codeNumber(c, v, 2) }
func codeLong[T ~uint32](c *codec.Coder, v *T)  { codeNumber(c, v, 4) }
func codeLongLong(c *codec.Coder, v *uint64)    { codeNumber(c, v, 8) }

// codeBits packs flags into one octet, lowest bit first.
func codeBits(c *codec.Coder, flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		packed |= bit(*flag) << i
	}
	if codeOctet(c, &packed); c.Reading() {
		for i, flag := range flags {
			*flag = packed>>i&1 != 0
		}
	}
}

// codeBorrowed codes a short string that is read without copying.
func codeBorrowed(c *codec.Coder, v *[]byte) {
	if c.Reading() {
		*v = c.In.Take(uint64(c.In.Byte()))
	} else {
		c.Out = appendShort(c.Out, *v)
	}
}

func codeShortString(c *codec.Coder, v *string) {
	if c.Reading() {
		*v = string(c.In.Take(uint64(c.In.Byte())))
	} else {
		c.Out = appendShort(c.Out, *v)
	}
}

// codeName codes a short string that has to be UTF-8.
func codeName(c *codec.Coder, v *string) {
	if codeShortString(c, v); c.Reading() && !utf8.ValidString(*v) {
		c.In.Fail(errNotUTF8)
	}
}

func codeLongString(c *codec.Coder, v *string) {
	if size := bigEndian(c, uint64(len(*v)), 4); c.Reading() {
		*v = string(c.In.Take(size))
	} else {
		c.Out = append(c.Out, *v...)
	}
}

func codeTable(c *codec.Coder, v *Table) {
	size := bigEndian(c, 0, 4)
	if !c.Reading() {
		start := len(c.Out)
		c.Out = v.Append(c.Out)
		binary.BigEndian.PutUint32(c.Out[start-4:], uint32(len(c.Out)-start))
		return
	}
	var err error
	if *v, err = DecodeTable(c.In.Take(size)); err != nil {
		c.In.Fail(err)
	}
}

// The reserved arguments are written as zero and ignored when read.
func codeReservedShort(c *codec.Coder)       { bigEndian(c, 0, 2) }
func codeReservedBit(c *codec.Coder)         { bigEndian(c, 0, 1) }
func codeReservedShortString(c *codec.Coder) { codeShortString(c, new(string)) }
func codeReservedLongString(c *codec.Coder)  { codeLongString(c, new(string)) }
