package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
)

// Method is a pointer to one of this package's method structs. On the wire:
//
//	class id: 2 | method id: 2 | arguments
type Method interface {
	ID() MethodID
	// walk names each argument once, in wire order, for both directions.
	walk(c *codec.Coder)
}

// noArguments is embedded by the methods that have none.
type noArguments struct{}

func (noArguments) walk(*codec.Coder) {}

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
	d, known := methods[id]
	if !known {
		return nil, &Error{FrameError, id, "unknown method " + id.String()}
	}
	m, c := d.empty(), codec.Decoder(payload[4:])
	m.walk(c)
	if err := finishDecoding(c, id); err != nil {
		return nil, err
	}
	return m, nil
}

// AppendMethod appends a method frame. Short strings are cut to MaxShortString.
func AppendMethod(b []byte, channel uint16, m Method) []byte {
	b = beginFrame(b, FrameMethod, channel, 0)
	start := len(b)
	c := &codec.Coder{Out: binary.BigEndian.AppendUint32(b, uint32(m.ID()))}
	m.walk(c)
	binary.BigEndian.PutUint32(c.Out[start-4:], uint32(len(c.Out)-start))
	return append(c.Out, frameEnd)
}

// Decode is DecodeMethod without allocation, for a payload whose id is known.
func (m *BasicPublish) Decode(payload []byte) error {
	c := codec.Decoder(payload)
	c.In.Take(4)
	m.walk(c)
	return finishDecoding(c, BasicPublishID)
}

// Decode is DecodeMethod without allocation, for a payload whose id is known.
func (m *BasicAck) Decode(payload []byte) error {
	c := codec.Decoder(payload)
	c.In.Take(4)
	m.walk(c)
	return finishDecoding(c, BasicAckID)
}

// finishDecoding returns the error for the first thing wrong with a method's arguments.
func finishDecoding(c *codec.Coder, id MethodID) error {
	var fault string
	switch err := c.In.Err(); {
	case err == nil && c.In.Len() == 0:
		return nil
	case err == nil:
		fault = "stray bytes follow the arguments"
	case errors.Is(err, codec.ErrMalformed):
		fault = "the arguments end early"
	default:
		fault = err.Error()
	}
	return &Error{FrameError, id, fmt.Sprintf("cannot decode %v: %s", id, fault)}
}
