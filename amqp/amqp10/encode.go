package amqp10

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
)

// Append appends m in the AMQP 1.0 encoding. Its properties must have been validated.
func Append(b []byte, m *Message) []byte {
	var p amqp.Properties
	_ = p.Index(m.Properties) // Bytes that do not index read as no properties.
	b = appendHeader(b, &p)
	encodedBody := string(p.Text(amqp.MessageType)) == encodedBodyType && isEncodedBody(m.Body)
	b = appendAnnotations(b, m, &p, !encodedBody)
	b = appendProperties(b, &p)
	b = appendApplicationProperties(b, p.Headers())
	if encodedBody {
		return append(b, m.Body...)
	}
	return appendBytes(appendDescriptor(b, sectionData), typeBinary8, m.Body)
}

// isEncodedBody recognises a body that Decode passed on still encoded.
func isEncodedBody(body []byte) bool {
	var s sections
	return s.parse(body) == nil && !s.dataOnly && len(s.body) == len(body)
}

func appendDescriptor(b []byte, section byte) []byte {
	return append(b, typeDescribed, typeSmallUlong, section)
}

func openCompound(b []byte, code byte) (_ []byte, start int) {
	b, start = openSize(append(b, code))
	return append(b, 0, 0, 0, 0), start
}

func closeCompound(b []byte, start, count int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(count))
	return closeSize(b, start)
}

func appendHeader(b []byte, p *amqp.Properties) []byte {
	b = append(appendDescriptor(b, sectionHeader), typeList8, 0, headerFields)
	sizeAt := len(b) - 2
	b = appendBool(b, p.Persistent())
	if p.Has(amqp.Priority) {
		b = append(b, typeUbyte, p.Priority())
	} else {
		b = append(b, typeNull)
	}
	if p.Has(amqp.Expiration) {
		// Out of range, ParseUint gives the largest value.
		ttl, _ := strconv.ParseUint(string(p.Text(amqp.Expiration)), 10, 32)
		b = binary.BigEndian.AppendUint32(append(b, typeUint), uint32(ttl))
	} else {
		b = append(b, typeNull)
	}
	b[sizeAt] = byte(len(b) - sizeAt - 1)
	return b
}

func isAnnotation(name []byte) bool { return bytes.HasPrefix(name, []byte("x-")) }

func appendAnnotations(b []byte, m *Message, p *amqp.Properties, withType bool) []byte {
	b, start := openCompound(appendDescriptor(b, sectionAnnotations), typeMap32)
	b = appendText(appendBytes(b, typeSymbol8, annotationExchange), m.Exchange)
	b = appendText(appendBytes(b, typeSymbol8, annotationKey), m.Key)
	count := 4
	if withType = withType && p.Has(amqp.MessageType); withType {
		b, count = appendText(appendBytes(b, typeSymbol8, annotationType), p.Text(amqp.MessageType)), count+2
	}
	for name, v := range p.Headers().All() {
		taken := string(name) == annotationExchange || string(name) == annotationKey || withType && string(name) == annotationType
		if isAnnotation(name) && !taken {
			b, count = appendValue(appendBytes(b, typeSymbol8, validText(name)), v), count+2
		}
	}
	return closeCompound(b, start, count)
}

func appendProperties(b []byte, p *amqp.Properties) []byte {
	if !p.Has(amqp.MessageID | amqp.UserID | amqp.ReplyTo | amqp.CorrelationID | amqp.ContentType |
		amqp.ContentEncoding | amqp.MessageTime | amqp.AppID) {
		return b
	}
	b, start := openCompound(appendDescriptor(b, sectionProperties), typeList32)
	for _, property := range [propertyFields]amqp.Property{
		fieldMessageID: amqp.MessageID, fieldUserID: amqp.UserID, fieldReplyTo: amqp.ReplyTo,
		fieldCorrelationID: amqp.CorrelationID, fieldContentType: amqp.ContentType,
		fieldContentEncoding: amqp.ContentEncoding, fieldCreationTime: amqp.MessageTime, fieldGroupID: amqp.AppID,
	} {
		b = appendProperty(b, p, property)
	}
	return closeCompound(b, start, propertyFields)
}

func appendProperty(b []byte, p *amqp.Properties, property amqp.Property) []byte {
	if !p.Has(property) {
		return append(b, typeNull)
	}
	switch text := p.Text(property); property {
	case amqp.MessageID, amqp.CorrelationID:
		if id, ok := parseUUID(text); ok {
			return append(append(b, typeUUID), id...)
		}
		return appendText(b, text)
	case amqp.UserID:
		return appendBytes(b, typeBinary8, text)
	case amqp.ReplyTo:
		return appendBytes(b, typeString8, queueAddress+url.PathEscape(string(text)))
	case amqp.MessageTime:
		return appendTimestamp(b, p.Timestamp())
	case amqp.AppID:
		return appendBytes(b, typeString8, validText(text))
	default:
		return appendBytes(b, typeSymbol8, validText(text))
	}
}

func parseUUID(text []byte) ([]byte, bool) {
	digits, ok := bytes.CutPrefix(text, []byte(uuidPrefix))
	if !ok {
		return nil, false
	}
	id, err := hex.AppendDecode(nil, bytes.ReplaceAll(digits, []byte("-"), nil))
	return id, err == nil && len(id) == 16 && bytes.EqualFold(appendUUID(nil, id), text)
}

func appendApplicationProperties(b []byte, headers amqp.RawTable) []byte {
	before, count := len(b), 0
	b, start := openCompound(appendDescriptor(b, sectionApplicationProperties), typeMap32)
	for name, v := range headers.All() {
		if !isAnnotation(name) {
			b, count = appendValue(appendBytes(b, typeString8, validText(name)), v), count+2
		}
	}
	if count == 0 {
		return b[:before]
	}
	return closeCompound(b, start, count)
}

func appendValue(b []byte, v amqp.Value) []byte {
	var start, count int
	switch v.Kind() {
	case amqp.KindBool:
		set, _ := v.Bool()
		return appendBool(b, set)
	case amqp.KindString:
		return appendText(b, v.Data())
	case amqp.KindBytes:
		return appendBytes(b, typeBinary8, v.Data())
	case amqp.KindTimestamp:
		seconds, _ := v.Timestamp()
		return appendTimestamp(b, seconds)
	case amqp.KindDecimal:
		// As text it stays exact, and most clients cannot read AMQP 1.0's decimals.
		scale, digits, _ := v.Decimal()
		return appendBytes(b, typeString8, decimalText(int(scale), int64(digits)))
	case amqp.KindArray:
		b, start = openCompound(b, typeList32)
		for item := range v.Items() {
			b, count = appendValue(b, item), count+1
		}
		return closeCompound(b, start, count)
	case amqp.KindTable:
		b, start = openCompound(b, typeMap32)
		for name, item := range amqp.RawTable(v.Data()).All() {
			b, count = appendValue(appendBytes(b, typeString8, validText(name)), item), count+2
		}
		return closeCompound(b, start, count)
	default:
		return append(append(b, cmp.Or(numberTypes[v.Kind()], typeNull)), v.Data()...)
	}
}

// numberTypes gives the AMQP 1.0 type that has the same bytes as a kind of number.
var numberTypes = [256]byte{
	amqp.KindInt8:    typeByte,
	amqp.KindUint8:   typeUbyte,
	amqp.KindInt16:   typeShort,
	amqp.KindUint16:  typeUshort,
	amqp.KindInt32:   typeInt,
	amqp.KindUint32:  typeUint,
	amqp.KindInt64:   typeLong,
	amqp.KindFloat32: typeFloat,
	amqp.KindFloat64: typeDouble,
}

func decimalText(scale int, digits int64) string {
	if digits < 0 {
		return "-" + decimalText(scale, -digits)
	}
	text := strconv.FormatInt(digits, 10)
	if scale == 0 {
		return text
	}
	text = strings.Repeat("0", max(0, scale+1-len(text))) + text
	return text[:len(text)-scale] + "." + text[len(text)-scale:]
}

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, typeTrue)
	}
	return append(b, typeFalse)
}

func appendTimestamp(b []byte, seconds int64) []byte {
	seconds = max(math.MinInt64/1000, min(seconds, math.MaxInt64/1000))
	return binary.BigEndian.AppendUint64(append(b, typeTimestamp), uint64(seconds*1000))
}

// appendText appends a string, or a binary if text is not UTF-8.
func appendText(b, text []byte) []byte {
	if utf8.Valid(text) {
		return appendBytes(b, typeString8, text)
	}
	return appendBytes(b, typeBinary8, text)
}

// validText is for places that take no binary, where clients refuse bad UTF-8.
func validText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("?"))
}

func appendBytes[T string | []byte](b []byte, code byte, data T) []byte {
	if len(data) <= math.MaxUint8 {
		return append(append(b, code, byte(len(data))), data...)
	}
	return append(binary.BigEndian.AppendUint32(append(b, code|wide), uint32(len(data))), data...)
}
