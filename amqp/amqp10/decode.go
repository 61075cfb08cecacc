package amqp10

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/url"
	"strconv"

	"github.com/warrenmq/warren/amqp"
)

// UnconvertedHeader marks a message whose body is the stored bytes, and says why.
const UnconvertedHeader = "x-stream-unconverted"

// keptBuffer is the largest body that a Decoder keeps room for.
const keptBuffer = 1 << 20

// Decoder turns AMQP 1.0 messages into 0-9-1 ones. The zero value is ready, for
// one goroutine at a time.
type Decoder struct {
	message    Message
	headers    tableWriter
	basicType  []byte
	stream     []byte
	properties []byte
	body       []byte
	scratch    []byte
}

// Decode converts a message of the named stream; an empty one stands for a record that
// could not be read. The result borrows encoded and lasts until the next call.
func (d *Decoder) Decode(encoded []byte, stream string) *Message {
	if cap(d.body) > keptBuffer {
		d.body = nil
	}
	d.stream = append(d.stream[:0], stream...)
	if err := d.convert(encoded); err != nil {
		var none amqp.Properties
		d.properties = none.AppendEdited(d.properties[:0], amqp.Edit{
			SetHeaders: amqp.Table{{Name: UnconvertedHeader, Value: amqp.String(err.Error())}},
		})
		d.message = Message{Key: d.stream, Body: encoded}
	}
	d.message.Properties = d.properties
	return &d.message
}

// Release ends the decoder's hold on what it last decoded, which may be a small part of a large
// batch. The slices that were copied out of the result stay valid until the next Decode.
func (d *Decoder) Release() { d.message, d.basicType = Message{}, nil }

func (d *Decoder) convert(encoded []byte) error {
	if len(encoded) == 0 {
		return errors.New("it is empty, or its batch cannot be unpacked")
	}
	var s sections
	if err := s.parse(encoded); err != nil {
		return err
	}
	var header [headerFields]value
	var fields [propertyFields]value
	if readFields(s.header, header[:]) != nil || readFields(s.properties, fields[:]) != nil {
		return errMalformed
	}
	d.message, d.basicType = Message{Key: d.stream}, nil
	d.headers.reset()
	d.headers.entries(s.annotations, 1, d.takeAnnotation)
	d.headers.entries(s.application, 1, nil)
	d.spillLongID("x-message-id", fields[fieldMessageID])
	d.spillLongID("x-correlation-id", fields[fieldCorrelationID])
	if d.headers.err != nil {
		return d.headers.err
	}
	switch {
	case !s.dataOnly:
		d.message.Body, d.basicType = s.body, []byte(encodedBodyType)
	case s.count > 1:
		d.body = s.appendData(d.body[:0])
		d.message.Body = d.body
	default:
		d.message.Body = s.data
	}
	d.writeProperties(s.header.present(), &header, &fields)
	return nil
}

// takeAnnotation keeps the annotations that are not headers in 0-9-1.
func (d *Decoder) takeAnnotation(name []byte, v value) bool {
	if !v.isBytes() || len(v.data) > amqp.MaxShortString {
		return false
	}
	switch string(name) {
	case annotationExchange:
		d.message.Exchange = v.data
	case annotationKey:
		d.message.Key = v.data
	case annotationType:
		d.basicType = v.data
	default:
		return false
	}
	return true
}

// spillLongID makes a header of an id that is too long for a property.
func (d *Decoder) spillLongID(name string, id value) {
	if len(id.data) > amqp.MaxShortString {
		d.headers.field([]byte(name), id, 1)
	}
}

func (d *Decoder) writeProperties(hasHeader bool, header *[headerFields]value, fields *[propertyFields]value) {
	b := append(d.properties[:0], 0, 0)
	var present amqp.Property
	text := func(p amqp.Property, text []byte) {
		if text != nil && len(text) <= amqp.MaxShortString {
			present, b = present|p, append(append(b, byte(len(text))), text...)
		}
	}
	text(amqp.ContentType, d.text(fields[fieldContentType]))
	text(amqp.ContentEncoding, d.text(fields[fieldContentEncoding]))
	if table := d.headers.out; len(table) > 0 {
		present, b = present|amqp.Headers, append(binary.BigEndian.AppendUint32(b, uint32(len(table))), table...)
	}
	if hasHeader {
		mode := byte(1)
		if header[fieldDurable].isTrue() {
			mode = 2
		}
		present, b = present|amqp.DeliveryMode, append(b, mode)
	}
	if v := header[fieldPriority]; v.code == typeUbyte {
		present, b = present|amqp.Priority, append(b, v.data[0])
	}
	text(amqp.CorrelationID, d.text(fields[fieldCorrelationID]))
	text(amqp.ReplyTo, queueOf(d.text(fields[fieldReplyTo])))
	text(amqp.Expiration, d.text(header[fieldTTL]))
	text(amqp.MessageID, d.text(fields[fieldMessageID]))
	if v := fields[fieldCreationTime]; v.code == typeTimestamp && int64(v.number()) >= 0 {
		present, b = present|amqp.MessageTime, binary.BigEndian.AppendUint64(b, v.number()/1000)
	}
	text(amqp.MessageType, d.basicType)
	text(amqp.UserID, d.text(fields[fieldUserID]))
	text(amqp.AppID, d.text(fields[fieldGroupID]))
	binary.BigEndian.PutUint16(b, uint16(present))
	d.properties = b
}

// text returns a field as text until the next call, or nil if it has no such form.
func (d *Decoder) text(v value) []byte {
	switch {
	case v.isBytes():
		return v.data
	case v.isUlong(), v.code == typeUint0, v.code == typeSmallUint, v.code == typeUint:
		d.scratch = strconv.AppendUint(d.scratch[:0], v.number(), 10)
	case v.code == typeUUID:
		d.scratch = appendUUID(d.scratch[:0], v.data)
	default:
		return nil
	}
	return d.scratch
}

// queueOf returns the queue that an address names, or else the address.
func queueOf(address []byte) []byte {
	if escaped, ok := bytes.CutPrefix(address, []byte(queueAddress)); ok {
		if name, err := url.PathUnescape(string(escaped)); err == nil {
			return []byte(name)
		}
	}
	return address
}
