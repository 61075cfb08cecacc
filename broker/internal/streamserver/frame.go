package streamserver

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Every frame starts alike. Numbers are big-endian, a text has an i16 length and
// a list an i32 count, and a length of -1 stands for null.
//
//	size u32 | key u16 | version u16 | content
//	request content:  correlation id u32 | fields
//	response content: correlation id u32 | code u16 | fields
type key uint16

const (
	keyDeclarePublisher key = iota + 1
	keyPublish
	keyPublishConfirm
	keyPublishError
	keyQuerySequence
	keyDeletePublisher
	keySubscribe
	keyDeliver
	keyCredit
	keyStoreOffset
	keyQueryOffset
	keyUnsubscribe
	keyCreate
	keyDelete
	keyMetadata
	keyMetadataUpdate
	keyPeerProperties
	keySaslHandshake
	keySaslAuthenticate
	keyTune
	keyOpen
	keyClose
	keyHeartbeat
	keyRoute
	keyPartitions
	keyConsumerUpdate
	keyCommandVersions
	keyStreamStats
	keyCreateSuperStream
	keyDeleteSuperStream

	responseBit key = 0x8000
)

// newestVersion returns the highest version of a command that clients may send.
func (k key) newestVersion() uint16 {
	if k == keyPublish {
		return 2
	}
	return 1
}

type code uint16

const (
	codeOK                   code = 0x01
	codeNoStream             code = 0x02
	codeSubscriptionExists   code = 0x03
	codeNoSubscription       code = 0x04
	codeStreamExists         code = 0x05
	codeStreamUnavailable    code = 0x06
	codeMechanismUnsupported code = 0x07
	codeLoginRefused         code = 0x08
	codeSaslError            code = 0x09
	codeVHostRefused         code = 0x0c
	codeUnknownFrame         code = 0x0d
	codeFrameTooLarge        code = 0x0e
	codeInternalError        code = 0x0f
	codeAccessRefused        code = 0x10
	codePreconditionFailed   code = 0x11
	codeNoPublisher          code = 0x12
	codeNoOffset             code = 0x13
	codeMechanismChanged     code = 0x14
	codeUserChanged          code = 0x15
)

// farewell is an error that ends a connection with a Close frame.
type farewell struct {
	code   code
	reason string
}

func (f *farewell) Error() string { return f.reason }

// request is a frame from a client, read field by field. Past its end every read
// gives a zero, so a handler checks err once, before it acts.
type request struct {
	key         key
	version     uint16
	correlation uint32
	rest        []byte
	short       bool
}

func (r *request) err() error {
	if r.short {
		return &farewell{codeUnknownFrame, fmt.Sprintf("the frame of command %#04x ends before its fields do", uint16(r.key))}
	}
	return nil
}

func (r *request) take(size int) []byte {
	if size > len(r.rest) {
		r.rest, r.short = nil, true
		return nil
	}
	b := r.rest[:size]
	r.rest = r.rest[size:]
	return b
}

func (r *request) number(size int) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *request) u8() uint8   { return uint8(r.number(1)) }
func (r *request) u16() uint16 { return uint16(r.number(2)) }
func (r *request) u32() uint32 { return uint32(r.number(4)) }
func (r *request) u64() uint64 { return r.number(8) }

func (r *request) rawText() []byte { return r.take(max(0, int(int16(r.u16())))) }
func (r *request) text() string    { return string(r.rawText()) }
func (r *request) bytes() []byte   { return r.take(max(0, int(int32(r.u32())))) }

// count reads the length of a list, and refuses one that the frame cannot hold.
func (r *request) count(smallestItem int) int {
	n := max(0, int(int32(r.u32())))
	if n > len(r.rest)/smallestItem {
		r.rest, r.short = nil, true
		return 0
	}
	return n
}

func (r *request) texts() []string {
	list := make([]string, r.count(2))
	for i := range list {
		list[i] = r.text()
	}
	return list
}

func (r *request) properties() map[string]string {
	properties := map[string]string{}
	for range r.count(4) {
		name := r.text()
		properties[name] = r.text()
	}
	return properties
}

// frame is a frame for a client, built field by field. Its size is filled in last.
type frame []byte

func newFrame(k key) frame { return make(frame, 0, 64).start(k, 1) }

func (f frame) start(k key, version uint16) frame { return f.u32(0).u16(uint16(k)).u16(version) }

func (r *request) response(c code) frame {
	return newFrame(r.key | responseBit).u32(r.correlation).code(c)
}

func (f frame) u8(n uint8) frame   { return append(f, n) }
func (f frame) u16(n uint16) frame { return binary.BigEndian.AppendUint16(f, n) }
func (f frame) u32(n uint32) frame { return binary.BigEndian.AppendUint32(f, n) }
func (f frame) u64(n uint64) frame { return binary.BigEndian.AppendUint64(f, n) }
func (f frame) code(c code) frame  { return f.u16(uint16(c)) }
func (f frame) count(n int) frame  { return f.u32(uint32(n)) }

func (f frame) text(s string) frame {
	s = s[:min(len(s), math.MaxInt16)]
	return append(f.u16(uint16(len(s))), s...)
}

func (f frame) texts(list []string) frame {
	f = f.count(len(list))
	for _, s := range list {
		f = f.text(s)
	}
	return f
}

// properties takes names and values in turn.
func (f frame) properties(pairs ...string) frame {
	f = f.count(len(pairs) / 2)
	for _, s := range pairs {
		f = f.text(s)
	}
	return f
}

func (f frame) sealed() frame {
	binary.BigEndian.PutUint32(f, uint32(len(f)-4))
	return f
}
