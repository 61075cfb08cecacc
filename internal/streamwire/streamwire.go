// Package streamwire reads and writes the frames of RabbitMQ's stream protocol, for its
// server and for the client in warren migrate. It does no I/O.
//
// Every frame starts alike. Numbers are big-endian, a text has an i16 length and
// a list an i32 count, and a length of -1 stands for null.
//
//	size u32 | key u16 | version u16 | content
//	request content:  correlation id u32 | fields
//	response content: correlation id u32 | code u16 | fields
package streamwire

import (
	"encoding/binary"
	"math"
)

// Key names a command.
type Key uint16

// The commands. A response has its request's key, with ResponseBit.
const (
	KeyDeclarePublisher Key = iota + 1
	KeyPublish
	KeyPublishConfirm
	KeyPublishError
	KeyQuerySequence
	KeyDeletePublisher
	KeySubscribe
	KeyDeliver
	KeyCredit
	KeyStoreOffset
	KeyQueryOffset
	KeyUnsubscribe
	KeyCreate
	KeyDelete
	KeyMetadata
	KeyMetadataUpdate
	KeyPeerProperties
	KeySaslHandshake
	KeySaslAuthenticate
	KeyTune
	KeyOpen
	KeyClose
	KeyHeartbeat
	KeyRoute
	KeyPartitions
	KeyConsumerUpdate
	KeyCommandVersions
	KeyStreamStats
	KeyCreateSuperStream
	KeyDeleteSuperStream

	ResponseBit Key = 0x8000
)

// Code is the outcome in a response.
type Code uint16

// The outcomes.
const (
	CodeOK                   Code = 0x01
	CodeNoStream             Code = 0x02
	CodeSubscriptionExists   Code = 0x03
	CodeNoSubscription       Code = 0x04
	CodeStreamExists         Code = 0x05
	CodeStreamUnavailable    Code = 0x06
	CodeMechanismUnsupported Code = 0x07
	CodeLoginRefused         Code = 0x08
	CodeSaslError            Code = 0x09
	CodeVHostRefused         Code = 0x0c
	CodeUnknownFrame         Code = 0x0d
	CodeFrameTooLarge        Code = 0x0e
	CodeInternalError        Code = 0x0f
	CodeAccessRefused        Code = 0x10
	CodePreconditionFailed   Code = 0x11
	CodeNoPublisher          Code = 0x12
	CodeNoOffset             Code = 0x13
	CodeMechanismChanged     Code = 0x14
	CodeUserChanged          Code = 0x15
)

// The types of an offset specification. All but the last two have no value.
const (
	OffsetNone = iota
	OffsetFirst
	OffsetLast
	OffsetNext
	OffsetAbsolute
	OffsetTime
)

// Fields reads a frame's content. Past its end every read gives a zero and sets Short,
// so a caller checks once, before it acts.
type Fields struct {
	Rest  []byte
	Short bool
}

// Take returns the next bytes, which it does not copy.
func (r *Fields) Take(size int) []byte {
	if size > len(r.Rest) {
		r.Rest, r.Short = nil, true
		return nil
	}
	b := r.Rest[:size]
	r.Rest = r.Rest[size:]
	return b
}

func (r *Fields) number(size int) (n uint64) {
	for _, b := range r.Take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *Fields) U8() uint8   { return uint8(r.number(1)) }
func (r *Fields) U16() uint16 { return uint16(r.number(2)) }
func (r *Fields) U32() uint32 { return uint32(r.number(4)) }
func (r *Fields) U64() uint64 { return r.number(8) }

func (r *Fields) RawText() []byte { return r.Take(max(0, int(int16(r.U16())))) }
func (r *Fields) Text() string    { return string(r.RawText()) }
func (r *Fields) Bytes() []byte   { return r.Take(max(0, int(int32(r.U32())))) }

// Count reads the length of a list, and refuses one that the frame cannot hold.
func (r *Fields) Count(smallestItem int) int {
	n := max(0, int(int32(r.U32())))
	if n > len(r.Rest)/smallestItem {
		r.Rest, r.Short = nil, true
		return 0
	}
	return n
}

func (r *Fields) Texts() []string {
	list := make([]string, r.Count(2))
	for i := range list {
		list[i] = r.Text()
	}
	return list
}

func (r *Fields) Properties() map[string]string {
	properties := map[string]string{}
	for range r.Count(4) {
		name := r.Text()
		properties[name] = r.Text()
	}
	return properties
}

// Frame is a frame that is built field by field. Sealed fills in its size.
type Frame []byte

// NewFrame starts a frame of version 1.
func NewFrame(k Key) Frame { return make(Frame, 0, 64).Start(k, 1) }

// Start appends the head of a frame.
func (f Frame) Start(k Key, version uint16) Frame { return f.U32(0).U16(uint16(k)).U16(version) }

func (f Frame) U8(n uint8) Frame   { return append(f, n) }
func (f Frame) U16(n uint16) Frame { return binary.BigEndian.AppendUint16(f, n) }
func (f Frame) U32(n uint32) Frame { return binary.BigEndian.AppendUint32(f, n) }
func (f Frame) U64(n uint64) Frame { return binary.BigEndian.AppendUint64(f, n) }
func (f Frame) Code(c Code) Frame  { return f.U16(uint16(c)) }
func (f Frame) Count(n int) Frame  { return f.U32(uint32(n)) }

func (f Frame) Text(s string) Frame {
	s = s[:min(len(s), math.MaxInt16)]
	return append(f.U16(uint16(len(s))), s...)
}

func (f Frame) Texts(list []string) Frame {
	f = f.Count(len(list))
	for _, s := range list {
		f = f.Text(s)
	}
	return f
}

// Properties takes names and values in turn.
func (f Frame) Properties(pairs ...string) Frame {
	f = f.Count(len(pairs) / 2)
	for _, s := range pairs {
		f = f.Text(s)
	}
	return f
}

// Key returns the key that the frame was started with.
func (f Frame) Key() Key { return Key(binary.BigEndian.Uint16(f[4:])) }

// Sealed returns the frame, ready to be sent.
func (f Frame) Sealed() Frame {
	binary.BigEndian.PutUint32(f, uint32(len(f)-4))
	return f
}
