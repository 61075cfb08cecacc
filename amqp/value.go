package amqp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"
)

// Kind is the tag that precedes a value in a table or an array.
type Kind byte

// The kinds of value. The tag 'L' is read as KindInt64.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTable     Kind = 'F'
	KindTimestamp Kind = 'T'
	KindVoid      Kind = 'V'

	kindLongLong Kind = 'L'
)

const lengthPrefixed = -1

// layouts gives each kind's size on the wire and RabbitMQ's name for it.
var layouts = [256]struct {
	size int
	name string
}{
	KindBool:      {1, "bool"},
	KindInt8:      {1, "byte"},
	KindUint8:     {1, "unsignedbyte"},
	KindInt16:     {2, "short"},
	KindUint16:    {2, "unsignedshort"},
	KindInt32:     {4, "signedint"},
	KindUint32:    {4, "unsignedint"},
	KindInt64:     {8, "long"},
	kindLongLong:  {8, "long"},
	KindFloat32:   {4, "float"},
	KindFloat64:   {8, "double"},
	KindDecimal:   {5, "decimal"},
	KindString:    {lengthPrefixed, "longstr"},
	KindBytes:     {lengthPrefixed, "binary"},
	KindArray:     {lengthPrefixed, "array"},
	KindTable:     {lengthPrefixed, "table"},
	KindTimestamp: {8, "timestamp"},
	KindVoid:      {0, "void"},
}

func (k Kind) known() bool { return layouts[k].name != "" }

// String returns the name that RabbitMQ's error texts use, such as signedint.
func (k Kind) String() string { return cmp.Or(layouts[k].name, "unknown") }

// Value is a field value: its tag and its bytes as they are on the wire, so
// that it passes through unchanged. It is immutable. The zero Value is void.
type Value struct {
	kind Kind
	data []byte // Without the length prefix.
}

// Void returns the value that holds nothing.
func Void() Value { return Value{kind: KindVoid} }

// Bool returns a boolean value.
func Bool(v bool) Value { return Value{KindBool, []byte{bit(v)}} }

// Int64 returns a value of KindInt64.
func Int64(v int64) Value {
	data := make([]byte, 8) // Inlined, this stays on the caller's stack.
	binary.BigEndian.PutUint64(data, uint64(v))
	return Value{KindInt64, data}
}

// Float64 returns a value of KindFloat64. Decoders refuse one that is not finite.
func Float64(v float64) Value {
	return Value{KindFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(v))}
}

// Timestamp returns a time in Unix seconds.
func Timestamp(seconds int64) Value {
	return Value{KindTimestamp, binary.BigEndian.AppendUint64(nil, uint64(seconds))}
}

// String returns a long string, which may hold any bytes.
func String(v string) Value { return Value{KindString, []byte(v)} }

// Bytes returns a byte array that holds a copy of v.
func Bytes(v []byte) Value { return Value{KindBytes, bytes.Clone(v)} }

// Array returns an array of the items.
func Array(items ...Value) Value {
	var data []byte
	for _, item := range items {
		data = item.Append(data)
	}
	return Value{KindArray, data}
}

// Nested returns a table as a value.
func Nested(t Table) Value { return Value{KindTable, t.Append(nil)} }

// Kind returns the value's tag.
func (v Value) Kind() Kind {
	if v.kind == 0 {
		return KindVoid
	}
	return v.kind
}

// Data returns the value's wire bytes, without tag and length: for a string or
// a byte array, its content. The caller must not change them.
func (v Value) Data() []byte { return v.data }

// Equal reports whether both values have the same tag and bytes.
func (v Value) Equal(w Value) bool { return v.Kind() == w.Kind() && bytes.Equal(v.data, w.data) }

// Bool returns a boolean, and whether the value is one.
func (v Value) Bool() (value, ok bool) {
	ok = v.kind == KindBool
	return ok && v.data[0] != 0, ok
}

// Int returns an integer of any width, and whether the value is one.
func (v Value) Int() (int64, bool) {
	switch v.kind {
	case KindInt8:
		return int64(int8(v.data[0])), true
	case KindUint8:
		return int64(v.data[0]), true
	case KindInt16:
		return int64(int16(binary.BigEndian.Uint16(v.data))), true
	case KindUint16:
		return int64(binary.BigEndian.Uint16(v.data)), true
	case KindInt32:
		return int64(int32(binary.BigEndian.Uint32(v.data))), true
	case KindUint32:
		return int64(binary.BigEndian.Uint32(v.data)), true
	case KindInt64:
		return int64(binary.BigEndian.Uint64(v.data)), true
	default:
		return 0, false
	}
}

// Float returns a float of either width, and whether the value is one.
func (v Value) Float() (float64, bool) {
	switch v.kind {
	case KindFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.data))), true
	case KindFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(v.data)), true
	default:
		return 0, false
	}
}

// Decimal returns the parts of a decimal, and whether the value is one.
func (v Value) Decimal() (scale uint8, digits int32, ok bool) {
	if v.kind != KindDecimal {
		return 0, 0, false
	}
	return v.data[0], int32(binary.BigEndian.Uint32(v.data[1:])), true
}

// Timestamp returns Unix seconds, and whether the value is a timestamp.
func (v Value) Timestamp() (int64, bool) {
	if v.kind != KindTimestamp {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(v.data)), true
}

// Text returns a long string, and whether the value is one.
func (v Value) Text() (string, bool) {
	if v.kind != KindString {
		return "", false
	}
	return string(v.data), true
}

// Table returns a nested table, and whether the value is one.
func (v Value) Table() (Table, bool) {
	if v.kind != KindTable {
		return nil, false
	}
	return RawTable(v.data).fields(), true
}

// Items yields the items of an array, and nothing for any other kind.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.kind != KindArray {
			return
		}
		for item, rest, ok := cutValue(v.data); ok && yield(item); {
			item, rest, ok = cutValue(rest)
		}
	}
}

// Append appends the tag and the value.
func (v Value) Append(b []byte) []byte {
	b = append(b, byte(v.Kind()))
	if layouts[v.Kind()].size == lengthPrefixed {
		b = binary.BigEndian.AppendUint32(b, uint32(len(v.data)))
	}
	return append(b, v.data...)
}

// cutValue splits the first value off b, without looking inside it.
func cutValue(b []byte) (v Value, rest []byte, ok bool) {
	if len(b) == 0 {
		return Value{}, nil, false
	}
	kind, b := Kind(b[0]), b[1:]
	size := layouts[kind].size
	if size == lengthPrefixed && len(b) >= 4 {
		size, b = int(int32(binary.BigEndian.Uint32(b))), b[4:]
	}
	if !kind.known() || size < 0 || size > len(b) {
		return Value{}, nil, false
	}
	if kind == kindLongLong {
		kind = KindInt64
	}
	return Value{kind, b[:size:size]}, b[size:], true
}
