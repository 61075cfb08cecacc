package amqp10

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
)

// maxHeaders keeps a converted content header within the usual frame size of 128 KiB.
const maxHeaders = 120 << 10

// tableWriter writes AMQP 1.0 maps as a 0-9-1 table. It stops at its first error.
type tableWriter struct {
	out []byte
	err error
}

func (w *tableWriter) reset() { w.out, w.err = w.out[:0], nil }

func (w *tableWriter) fail(err error) { w.err = cmp.Or(w.err, err) }

// entries writes the entries of a map, but for those that take accepts.
func (w *tableWriter) entries(m value, depth int, take func(name []byte, v value) bool) {
	if !m.present() {
		return
	}
	it := m.items()
	for key, ok := it.next(); ok && w.err == nil; key, ok = it.next() {
		v, _ := it.next()
		name := key.data
		if key.isUlong() {
			name = strconv.AppendUint(nil, key.number(), 10)
		} else if !key.isBytes() || len(name) > amqp.MaxShortString {
			w.fail(fmt.Errorf("a key is not text of at most %d bytes", amqp.MaxShortString))
		}
		if take == nil || !take(name, v) {
			w.field(name, v, depth)
		}
	}
	if it.broken {
		w.fail(errMalformed)
	}
}

func (w *tableWriter) field(name []byte, v value, depth int) {
	if w.err == nil {
		w.out = append(append(w.out, byte(len(name))), name...)
		w.value(v, depth)
	}
}

func (w *tableWriter) value(v value, depth int) {
	compound := v.isMap() || v.isList() || v.isArray()
	switch {
	case !compound && len(v.data) <= maxHeaders:
		w.scalar(v)
	case compound && depth < amqp.MaxDepth:
		w.compound(v, depth+1)
	case compound:
		w.fail(fmt.Errorf("maps and lists are nested more than %d deep", amqp.MaxDepth))
	}
	if max(len(w.out), len(v.data)) > maxHeaders {
		w.fail(fmt.Errorf("its headers take more than %d bytes", maxHeaders))
	}
}

func (w *tableWriter) compound(v value, depth int) {
	var start int
	if v.isMap() {
		w.out, start = openSize(append(w.out, byte(amqp.KindTable)))
		w.entries(v, depth, nil)
	} else {
		w.out, start = openSize(append(w.out, byte(amqp.KindArray)))
		it := v.items()
		for item, ok := it.next(); ok && w.err == nil; item, ok = it.next() {
			w.value(item, depth)
		}
		if it.broken {
			w.fail(errMalformed)
		}
	}
	closeSize(w.out, start)
}

// scalar writes the nearest 0-9-1 type, and text where none can hold the value.
func (w *tableWriter) scalar(v value) {
	n := v.number
	switch v.code {
	case 0, typeNull:
		w.fixed(amqp.KindVoid, 0, 0)
	case typeTrue:
		w.fixed(amqp.KindBool, 1, 1)
	case typeFalse, typeBoolean:
		w.fixed(amqp.KindBool, 1, min(n(), 1))
	case typeUbyte:
		w.fixed(amqp.KindUint8, 1, n())
	case typeByte:
		w.fixed(amqp.KindInt8, 1, n())
	case typeUshort:
		w.fixed(amqp.KindUint16, 2, n())
	case typeShort:
		w.fixed(amqp.KindInt16, 2, n())
	case typeUint0, typeSmallUint, typeUint:
		w.fixed(amqp.KindUint32, 4, n())
	case typeSmallInt:
		w.fixed(amqp.KindInt32, 4, uint64(int8(n())))
	case typeInt:
		w.fixed(amqp.KindInt32, 4, n())
	case typeSmallLong:
		w.fixed(amqp.KindInt64, 8, uint64(int8(n())))
	case typeLong:
		w.fixed(amqp.KindInt64, 8, n())
	case typeUlong0, typeSmallUlong, typeUlong:
		if n() > math.MaxInt64 {
			w.sized(amqp.KindString, strconv.AppendUint(nil, n(), 10))
		} else {
			w.fixed(amqp.KindInt64, 8, n())
		}
	case typeFloat:
		w.float(amqp.KindFloat32, v, float64(math.Float32frombits(uint32(n()))))
	case typeDouble:
		w.float(amqp.KindFloat64, v, math.Float64frombits(n()))
	case typeTimestamp:
		w.fixed(amqp.KindTimestamp, 8, uint64(int64(n())/1000))
	case typeChar:
		w.sized(amqp.KindString, utf8.AppendRune(nil, rune(n())))
	case typeUUID:
		w.sized(amqp.KindString, appendUUID(nil, v.data))
	case typeString8, typeString8 | wide, typeSymbol8, typeSymbol8 | wide:
		w.sized(amqp.KindString, v.data)
	default:
		w.sized(amqp.KindBytes, v.data)
	}
}

func (w *tableWriter) fixed(kind amqp.Kind, size int, n uint64) {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], n)
	w.out = append(append(w.out, byte(kind)), b[8-size:]...)
}

func (w *tableWriter) sized(kind amqp.Kind, data []byte) {
	w.out = append(binary.BigEndian.AppendUint32(append(w.out, byte(kind)), uint32(len(data))), data...)
}

func (w *tableWriter) float(kind amqp.Kind, v value, f float64) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		w.sized(amqp.KindString, strconv.AppendFloat(nil, f, 'g', -1, 64))
	} else {
		w.fixed(kind, len(v.data), v.number())
	}
}

func appendUUID(b, id []byte) []byte {
	b = hex.AppendEncode(append(b, uuidPrefix...), id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		b = hex.AppendEncode(append(b, '-'), group)
	}
	return b
}
