// Package amqptest makes the field values that only clients build, and compares tables.
package amqptest

import (
	"encoding/binary"
	"slices"

	"github.com/warrenmq/warren/amqp"
)

// fixed returns a value of a fixed-size kind, whose bytes on the wire are those of the numbers.
func fixed(kind amqp.Kind, numbers ...any) amqp.Value {
	field := []byte{0, byte(kind)} // Its name is empty.
	for _, n := range numbers {
		field, _ = binary.Append(field, binary.BigEndian, n) // The check below catches a failure.
	}
	v, ok := amqp.RawTable(field).Get("")
	if !ok || len(v.Data()) != len(field)-2 {
		panic("the numbers do not fit a value of kind " + kind.String())
	}
	return v
}

// Integer returns v cut to the width of kind, which must be an integer kind.
func Integer(kind amqp.Kind, v int64) amqp.Value {
	switch kind {
	case amqp.KindInt8, amqp.KindUint8:
		return fixed(kind, uint8(v))
	case amqp.KindInt16, amqp.KindUint16:
		return fixed(kind, uint16(v))
	case amqp.KindInt32, amqp.KindUint32:
		return fixed(kind, uint32(v))
	default:
		return fixed(kind, v)
	}
}

// Int32 returns a value of KindInt32.
func Int32(v int32) amqp.Value { return fixed(amqp.KindInt32, v) }

// Float32 returns a value of KindFloat32.
func Float32(v float32) amqp.Value { return fixed(amqp.KindFloat32, v) }

// Decimal returns digits divided by ten to the power of scale.
func Decimal(scale uint8, digits int32) amqp.Value { return fixed(amqp.KindDecimal, scale, digits) }

// SameFields reports whether both tables hold equal values under the same names, in any order.
func SameFields(t, u amqp.Table) bool {
	return slices.EqualFunc(t.Sorted(), u.Sorted(), func(a, b amqp.Field) bool {
		return a.Name == b.Name && a.Value.Equal(b.Value)
	})
}
