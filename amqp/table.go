package amqp

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"strings"
)

const (
	// MaxShortString is the longest name, routing key or text property.
	MaxShortString = 255
	// MaxDepth is how deeply tables and arrays may nest.
	MaxDepth = 64
)

// Field is one entry of a table.
type Field struct {
	Name  string
	Value Value
}

// Table is a decoded field table, in wire order. Where a name repeats, the
// first entry counts. No method changes its receiver.
type Table []Field

// DecodeTable checks and copies a table's content, given without its length.
func DecodeTable(content []byte) (Table, error) {
	own := bytes.Clone(content)
	if err := checkTable(own, 1); err != nil {
		return nil, err
	}
	return RawTable(own).fields(), nil
}

// Get returns the value under name.
func (t Table) Get(name string) (Value, bool) {
	for i := range t {
		if t[i].Name == name {
			return t[i].Value, true
		}
	}
	return Value{}, false
}

// With returns a copy of the table in which name has the value v.
func (t Table) With(name string, v Value) Table { return append(t.Without(name), Field{name, v}) }

// Without returns a copy of the table that lacks name.
func (t Table) Without(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(f Field) bool { return f.Name == name })
}

// Sorted returns a copy that is ordered by name and has each name once.
func (t Table) Sorted() Table {
	sorted := slices.Clone(t)
	slices.SortStableFunc(sorted, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(sorted, func(a, b Field) bool { return a.Name == b.Name })
}

// Append appends the table's content, without its length. A name longer than
// MaxShortString is cut.
func (t Table) Append(b []byte) []byte {
	for i := range t {
		b = t[i].Value.Append(appendShort(b, t[i].Name))
	}
	return b
}

// RawTable is a table's content as it is on the wire, without its length:
//
//	( name length: 1 | name | tag: 1 | value )*
//
// Reading it allocates nothing; names and values borrow its bytes. Reading
// stops at the first malformed entry.
type RawTable []byte

// Get returns the first value under name.
func (t RawTable) Get(name string) (Value, bool) {
	for key, v, rest, ok := cutField(t); ok; key, v, rest, ok = cutField(rest) {
		if string(key) == name {
			return v, true
		}
	}
	return Value{}, false
}

// All yields each name and value, in wire order.
func (t RawTable) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for name, v, rest, ok := cutField(t); ok && yield(name, v); {
			name, v, rest, ok = cutField(rest)
		}
	}
}

func (t RawTable) fields() Table {
	var table Table
	for name, v := range t.All() {
		table = append(table, Field{string(name), v})
	}
	return table
}

func cutField(b []byte) (name []byte, v Value, rest []byte, ok bool) {
	if len(b) == 0 || int(b[0]) >= len(b) {
		return nil, Value{}, nil, false
	}
	end := 1 + int(b[0])
	v, rest, ok = cutValue(b[end:])
	return b[1:end:end], v, rest, ok
}

// checkTable validates a table's content. It rewrites the tag 'L' to 'l' in
// place, because most clients cannot read the former.
func checkTable(b []byte, depth int) (err error) {
	for len(b) > 0 && err == nil {
		if int(b[0]) >= len(b) {
			return Errorf(FrameError, "a field name runs past the end of its table")
		}
		b, err = checkValue(b[1+int(b[0]):], depth)
	}
	return err
}

func checkValue(b []byte, depth int) (rest []byte, err error) {
	v, rest, ok := cutValue(b)
	if !ok {
		if len(b) > 0 && !Kind(b[0]).known() {
			return nil, Errorf(FrameError, "unknown field type %q", b[0])
		}
		return nil, Errorf(FrameError, "a field value runs past the end of its table or array")
	}
	switch v.kind {
	case KindInt64:
		if Kind(b[0]) == kindLongLong {
			b[0] = byte(KindInt64)
		}
	case KindFloat32, KindFloat64:
		if f, _ := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return nil, Errorf(FrameError, "a field holds %v, which is not a finite number", f)
		}
	case KindTable, KindArray:
		if depth >= MaxDepth {
			return nil, Errorf(FrameError, "tables and arrays are nested more than %d deep", MaxDepth)
		}
		if v.kind == KindTable {
			return rest, checkTable(v.data, depth+1)
		}
		for items := v.data; len(items) > 0 && err == nil; {
			items, err = checkValue(items, depth+1)
		}
	default:
	}
	return rest, err
}

func appendShort[T ~string | ~[]byte](b []byte, s T) []byte {
	if len(s) > MaxShortString {
		s = s[:MaxShortString]
	}
	return append(append(b, byte(len(s))), s...)
}
