// Package amqp10 converts messages between AMQP 0-9-1 and the AMQP 1.0 encoding
// that clients of the stream protocol use.
//
// Invariant: neither direction fails. What cannot be decoded reaches a 0-9-1
// reader as a body, with a header that says why.
package amqp10

import "encoding/binary"

// Message is an AMQP 0-9-1 message. Properties are as in a content header.
type Message struct {
	Exchange, Key, Properties, Body []byte
}

// The constructors of AMQP 1.0 types. The high four bits give the layout:
//
//	0x4 to 0x9: 0, 1, 2, 4, 8 or 16 bytes
//	0xa, 0xb:   size | bytes                                   (sizes and counts take
//	0xc, 0xd:   size | count | (constructor | value)*           one byte in the first
//	0xe, 0xf:   size | count | constructor | value*             and four in the second)
const (
	typeDescribed  = 0x00
	typeNull       = 0x40
	typeTrue       = 0x41
	typeFalse      = 0x42
	typeUint0      = 0x43
	typeUlong0     = 0x44
	typeList0      = 0x45
	typeUbyte      = 0x50
	typeByte       = 0x51
	typeSmallUint  = 0x52
	typeSmallUlong = 0x53
	typeSmallInt   = 0x54
	typeSmallLong  = 0x55
	typeBoolean    = 0x56
	typeUshort     = 0x60
	typeShort      = 0x61
	typeUint       = 0x70
	typeInt        = 0x71
	typeFloat      = 0x72
	typeChar       = 0x73
	typeUlong      = 0x80
	typeLong       = 0x81
	typeDouble     = 0x82
	typeTimestamp  = 0x83
	typeUUID       = 0x98
	typeBinary8    = 0xa0
	typeString8    = 0xa1
	typeSymbol8    = 0xa3
	typeList8      = 0xc0
	typeMap8       = 0xc1
	typeList32     = 0xd0
	typeMap32      = 0xd1
	typeArray8     = 0xe0

	wide = 0x10 // Turns a constructor with a one-byte size into one with four.
)

// The descriptors of a message's sections.
const (
	sectionHeader = 0x70 + iota
	sectionDeliveryAnnotations
	sectionAnnotations
	sectionProperties
	sectionApplicationProperties
	sectionData
	sectionSequence
	sectionValue
	sectionFooter
)

// The fields of the header section.
const (
	fieldDurable = iota
	fieldPriority
	fieldTTL
	headerFields
)

// The fields of the properties section.
const (
	fieldMessageID = iota
	fieldUserID
	fieldTo
	fieldSubject
	fieldReplyTo
	fieldCorrelationID
	fieldContentType
	fieldContentEncoding
	fieldExpiryTime
	fieldCreationTime
	fieldGroupID
	propertyFields
)

const (
	annotationExchange = "x-exchange"
	annotationKey      = "x-routing-key"
	annotationType     = "x-basic-type"

	// encodedBodyType is the type property of a 0-9-1 body that holds AMQP 1.0 sections.
	encodedBodyType = "amqp-1.0"
	queueAddress    = "/queues/"
	uuidPrefix      = "urn:uuid:"
)

// value is an encoded value, without its size. The zero value is absent.
type value struct {
	code byte
	data []byte
}

// cut splits off the first value, without looking inside it or keeping its descriptors.
func cut(b []byte) (v value, rest []byte, ok bool) {
	code, b, ok := cutConstructor(b)
	if !ok {
		return value{}, nil, false
	}
	return cutData(code, b)
}

func cutConstructor(b []byte) (code byte, rest []byte, ok bool) {
	for len(b) > 1 && b[0] == typeDescribed {
		if _, b, ok = cutData(b[1], b[2:]); !ok {
			return 0, nil, false
		}
	}
	if len(b) == 0 {
		return 0, nil, false
	}
	return b[0], b[1:], true
}

func cutData(code byte, b []byte) (v value, rest []byte, ok bool) {
	var size uint64
	switch layout := code >> 4; {
	case layout < 4:
		return value{}, nil, false
	case layout <= 9:
		size = 1 << (layout - 4) >> 1
	default:
		if size, b, ok = cutSize(code, b); !ok {
			return value{}, nil, false
		}
	}
	if size > uint64(len(b)) {
		return value{}, nil, false
	}
	return value{code, b[:size:size]}, b[size:], true
}

func cutSize(code byte, b []byte) (size uint64, rest []byte, ok bool) {
	switch {
	case code&wide == 0 && len(b) >= 1:
		return uint64(b[0]), b[1:], true
	case code&wide != 0 && len(b) >= 4:
		return uint64(binary.BigEndian.Uint32(b)), b[4:], true
	}
	return 0, nil, false
}

func (v value) present() bool { return v.code != 0 && v.code != typeNull }
func (v value) isList() bool  { return v.code == typeList0 || v.code&^wide == typeList8 }
func (v value) isMap() bool   { return v.code&^wide == typeMap8 }
func (v value) isArray() bool { return v.code&^wide == typeArray8 }

// isBytes reports whether the value is a binary, a string or a symbol.
func (v value) isBytes() bool { return v.code&^wide>>4 == typeBinary8>>4 }

func (v value) isUlong() bool {
	return v.code == typeUlong0 || v.code == typeSmallUlong || v.code == typeUlong
}

func (v value) isTrue() bool { return v.code == typeTrue || v.code == typeBoolean && v.data[0] != 0 }

// number reads the value's bytes as an unsigned number.
func (v value) number() (n uint64) {
	for _, b := range v.data {
		n = n<<8 | uint64(b)
	}
	return n
}

// items walks a list, a map or an array. An array of empty values can claim
// billions of them in a few bytes, so callers bound their own work.
type items struct {
	left   uint64
	rest   []byte
	shared byte // An array's constructor.
	broken bool
}

func (v value) items() items {
	if v.code == typeList0 {
		return items{}
	}
	count, rest, ok := cutSize(v.code, v.data)
	var shared byte
	if ok && v.isArray() && count > 0 {
		shared, rest, ok = cutConstructor(rest)
	}
	return items{left: count, rest: rest, shared: shared, broken: !ok || v.isMap() && count%2 != 0}
}

func (it *items) next() (v value, ok bool) {
	if it.left == 0 || it.broken {
		return value{}, false
	}
	it.left--
	if it.shared != 0 {
		v, it.rest, ok = cutData(it.shared, it.rest)
	} else {
		v, it.rest, ok = cut(it.rest)
	}
	it.broken = !ok
	return v, ok
}

// openSize appends room for a four-byte size, which closeSize fills in.
func openSize(b []byte) (_ []byte, start int) { return append(b, 0, 0, 0, 0), len(b) + 4 }

func closeSize(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}
