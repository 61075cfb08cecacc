package amqp

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
)

// TableOf converts what encoding/json decodes into a table, sorted by name.
// Whole numbers become KindInt64, as in RabbitMQ's HTTP API. Go's int, int64,
// []byte, []string and Value are accepted too.
func TableOf(m map[string]any) (Table, error) { return tableOf(m, 1) }

func tableOf(m map[string]any, depth int) (Table, error) {
	var t Table
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if len(name) > MaxShortString {
			return nil, fmt.Errorf("field name %.20q... is longer than %d bytes", name, MaxShortString)
		}
		v, err := valueOf(m[name], depth)
		if err != nil {
			return nil, err
		}
		t = append(t, Field{name, v})
	}
	return t, nil
}

func valueOf(x any, depth int) (Value, error) {
	switch x := x.(type) {
	case nil:
		return Void(), nil
	case Value:
		return x, nil
	case bool:
		return Bool(x), nil
	case string:
		return String(x), nil
	case []byte:
		return Bytes(x), nil
	case int:
		return Int64(int64(x)), nil
	case int64:
		return Int64(x), nil
	case float64:
		return numberOf(x)
	case json.Number:
		if n, err := x.Int64(); err == nil {
			return Int64(n), nil
		}
		f, err := x.Float64()
		if err != nil {
			return Value{}, err
		}
		return numberOf(f)
	}
	if depth >= MaxDepth {
		return Value{}, fmt.Errorf("tables and arrays are nested more than %d deep", MaxDepth)
	}
	switch x := x.(type) {
	case map[string]any:
		t, err := tableOf(x, depth+1)
		return Nested(t), err
	case []any:
		return arrayOf(x, depth+1)
	case []string:
		return arrayOf(x, depth+1)
	}
	return Value{}, fmt.Errorf("a field table cannot hold a %T", x)
}

func numberOf(f float64) (Value, error) {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return Value{}, fmt.Errorf("%v is not a finite number", f)
	case f == math.Trunc(f) && math.Abs(f) < 1<<63:
		return Int64(int64(f)), nil
	}
	return Float64(f), nil
}

func arrayOf[T any](list []T, depth int) (Value, error) {
	items := make([]Value, len(list))
	for i, x := range list {
		var err error
		if items[i], err = valueOf(x, depth); err != nil {
			return Value{}, err
		}
	}
	return Array(items...), nil
}

// Map converts the table for encoding/json, as Value.Any does. It is never nil.
func (t Table) Map() map[string]any {
	m := make(map[string]any, len(t))
	for _, f := range slices.Backward(t) {
		m[f.Name] = f.Value.Any()
	}
	return m
}

// Any returns the value as nil, bool, int64 (timestamps too), float64 (decimals
// too), string (byte arrays too), []any or map[string]any.
func (v Value) Any() any {
	if n, ok := v.Int(); ok {
		return n
	}
	switch v.kind {
	case KindBool:
		return v.data[0] != 0
	case KindFloat32, KindFloat64:
		f, _ := v.Float()
		return f
	case KindDecimal:
		scale, digits, _ := v.Decimal()
		return float64(digits) / math.Pow10(int(scale))
	case KindTimestamp:
		seconds, _ := v.Timestamp()
		return seconds
	case KindString, KindBytes:
		return string(v.data)
	case KindTable:
		return RawTable(v.data).fields().Map()
	case KindArray:
		items := []any{}
		for item := range v.Items() {
			items = append(items, item.Any())
		}
		return items
	default:
		return nil
	}
}

// String formats the value for an error text or a log.
func (v Value) String() string {
	if v.Kind() == KindVoid {
		return "undefined"
	}
	return fmt.Sprint(v.Any())
}
