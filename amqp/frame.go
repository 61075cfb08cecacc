package amqp

import "encoding/binary"

// ProtocolHeader is what a client sends first.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameType says what a frame's payload is.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

const (
	// FrameOverhead is how much larger a frame is than its payload.
	FrameOverhead = frameHeaderSize + 1

	frameHeaderSize   = 7
	frameEnd          = 0xCE
	contentHeaderSize = 12
	classBasic        = 60
)

// Frame is one frame, whose payload borrows the bytes it was cut from:
//
//	type: 1 | channel: 2 | payload size: 4 | payload | 0xCE
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// CutFrame returns the frame that starts b and its size on the wire. A size
// above len(b) means that there is no frame yet: call again with that many
// bytes. A payload above maxPayload is refused on seeing its size.
func CutFrame(b []byte, maxPayload int) (f Frame, size int, err error) {
	if len(b) < frameHeaderSize {
		return Frame{}, frameHeaderSize, nil
	}
	kind, claimed := FrameType(b[0]), binary.BigEndian.Uint32(b[3:])
	if (kind < FrameMethod || kind > FrameBody) && kind != FrameHeartbeat {
		return Frame{}, 0, Errorf(FrameError, "unknown frame type %d", kind)
	}
	if int64(claimed) > int64(maxPayload) {
		return Frame{}, 0, Errorf(FrameError, "type %d, all octets = <<>>: {frame_too_large,%d,%d}", kind, claimed, maxPayload-FrameOverhead)
	}
	size = int(claimed) + FrameOverhead
	if size > len(b) {
		return Frame{}, size, nil
	}
	if b[size-1] != frameEnd {
		return Frame{}, 0, Errorf(FrameError, "type %d: invalid frame end marker %#02x", kind, b[size-1])
	}
	return Frame{kind, binary.BigEndian.Uint16(b[1:]), b[frameHeaderSize : size-1 : size-1]}, size, nil
}

// Append appends the frame.
func (f Frame) Append(b []byte) []byte {
	return append(append(beginFrame(b, f.Type, f.Channel, len(f.Payload)), f.Payload...), frameEnd)
}

func beginFrame(b []byte, kind FrameType, channel uint16, size int) []byte {
	return append(b, byte(kind), byte(channel>>8), byte(channel), byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// ParseContentHeader splits the payload of a header frame, which it borrows:
//
//	class: 2 | weight: 2 | body size: 8 | properties
func ParseContentHeader(payload []byte) (bodySize uint64, properties []byte, err error) {
	if len(payload) < contentHeaderSize {
		return 0, nil, Errorf(FrameError, "a content header of %d bytes is too short", len(payload))
	}
	if class := binary.BigEndian.Uint16(payload); class != classBasic {
		return 0, nil, Errorf(UnexpectedFrame, "expected content header for class %d, got one for class %d instead", classBasic, class)
	}
	return binary.BigEndian.Uint64(payload[4:]), payload[contentHeaderSize:], nil
}

// AppendContent appends a message's header frame and as many body frames as it
// takes to stay within frameMax. The protocol cannot split a header frame.
func AppendContent(b []byte, channel uint16, properties, body []byte, frameMax int) []byte {
	b = beginFrame(b, FrameHeader, channel, contentHeaderSize+len(properties))
	b = binary.BigEndian.AppendUint64(append(b, 0, classBasic, 0, 0), uint64(len(body)))
	b = append(append(b, properties...), frameEnd)
	for len(body) > 0 {
		n := min(len(body), frameMax-FrameOverhead)
		b = append(append(beginFrame(b, FrameBody, channel, n), body[:n]...), frameEnd)
		body = body[n:]
	}
	return b
}

// PropertiesRoom returns how many bytes of properties fit the content header's one frame.
func PropertiesRoom(frameMax int) int { return frameMax - FrameOverhead - contentHeaderSize }

// AppendDeliver appends the frame of a basic.deliver without allocating. No
// string may be longer than MaxShortString.
func AppendDeliver(b []byte, channel uint16, consumerTag string, tag uint64, redelivered bool, exchange, key []byte) []byte {
	const fixed = 4 + 1 + 8 + 1 + 1 + 1
	b = beginFrame(b, FrameMethod, channel, fixed+len(consumerTag)+len(exchange)+len(key))
	b = binary.BigEndian.AppendUint32(b, uint32(BasicDeliverID))
	b = binary.BigEndian.AppendUint64(appendShort(b, consumerTag), tag)
	b = appendShort(append(b, bit(redelivered)), exchange)
	return append(appendShort(b, key), frameEnd)
}

// AppendConfirm appends the frame of a basic.ack, or of a basic.nack without
// requeue, without allocating.
func AppendConfirm(b []byte, channel uint16, tag uint64, multiple, acked bool) []byte {
	id := BasicNackID
	if acked {
		id = BasicAckID
	}
	b = binary.BigEndian.AppendUint32(beginFrame(b, FrameMethod, channel, 4+8+1), uint32(id))
	return append(binary.BigEndian.AppendUint64(b, tag), bit(multiple), frameEnd)
}

func bit(v bool) byte {
	if v {
		return 1
	}
	return 0
}
