package native_test

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// The protocol's keys, and after them its response codes.
const (
	declarePublisher uint16 = iota + 1
	publish
	publishConfirm
	publishError
	querySequence
	deletePublisher
	subscribe
	deliver
	credit
	storeOffset
	queryOffset
	unsubscribe
	create
	deleteStream
	metadata
	metadataUpdate
	peerProperties
	saslHandshake
	saslAuthenticate
	tune
	open
	closeConnection
	heartbeat
	route
	partitions
	consumerUpdate
	commandVersions
	streamStats
	createSuperStream
	deleteSuperStream
	response uint16 = 0x8000
)

const (
	ok                 uint16 = 0x01
	noStream           uint16 = 0x02
	subscriptionExists uint16 = 0x03
	noSubscription     uint16 = 0x04
	streamExists       uint16 = 0x05
	unavailable        uint16 = 0x06
	noMechanism        uint16 = 0x07
	loginRefused       uint16 = 0x08
	saslError          uint16 = 0x09
	vhostRefused       uint16 = 0x0c
	unknownFrame       uint16 = 0x0d
	frameTooLarge      uint16 = 0x0e
	accessRefused      uint16 = 0x10
	precondition       uint16 = 0x11
	noPublisher        uint16 = 0x12
	noOffset           uint16 = 0x13

	first, next, absolute uint16 = 1, 3, 4
)

// pairs are names and values in turn.
type pairs []string

// encode takes an int for a uint32, and bytes as they are.
func encode(b []byte, fields ...any) []byte {
	for _, field := range fields {
		switch v := field.(type) {
		case int:
			b = encode(b, uint32(v))
		case string:
			b = append(encode(b, uint16(len(v))), v...)
		case []string:
			b = encode(b, len(v))
			for _, s := range v {
				b = encode(b, s)
			}
		case pairs:
			b = append(encode(b, len(v)/2), encode(nil, []string(v))[4:]...)
		default:
			b, _ = binary.Append(b, binary.BigEndian, v)
		}
	}
	return b
}

func frame(key, version uint16, fields ...any) []byte {
	content := encode(encode(nil, key, version), fields...)
	return append(encode(nil, len(content)), content...)
}

type raw struct {
	t      testing.TB
	socket net.Conn
	in     *bufio.Reader
}

func dial(t testing.TB, n *brokertest.Node) *raw {
	t.Helper()
	socket, err := bubble.SocketsOf(t).Dial(t.Context(), addressOf(t, n, "stream"))
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(brokertest.Patience)))
	return &raw{t, socket, bufio.NewReader(socket)}
}

func (r *raw) authenticate(mechanism, credentials string) uint16 {
	r.t.Helper()
	code, _ := r.call(saslAuthenticate, mechanism, len(credentials), []byte(credentials))
	return code
}

// tuned logs in a user whose password is its name.
func (r *raw) tuned(user string, frameMax, heartbeat int) *raw {
	r.t.Helper()
	same(r.t, "login", r.authenticate("PLAIN", "\x00"+user+"\x00"+user), ok)
	r.want(tune, 1<<20, 60)
	r.send(tune|response, frameMax, heartbeat)
	return r
}

// opened is guest's connection, which has created the named streams.
func opened(t testing.TB, n *brokertest.Node, streams ...string) *raw {
	t.Helper()
	r := dial(t, n).tuned("guest", 1<<20, 0)
	r.expect(ok, open, "/")
	for _, name := range streams {
		r.expect(ok, create, name, pairs{})
	}
	return r
}

func (r *raw) write(b []byte) {
	r.t.Helper()
	_, err := r.socket.Write(b)
	must(r.t, err)
}

func (r *raw) send(key uint16, fields ...any) {
	r.t.Helper()
	r.write(frame(key, 1, fields...))
}

func (r *raw) next() (key, version uint16, content []byte) {
	r.t.Helper()
	var size uint32
	must(r.t, binary.Read(r.in, binary.BigEndian, &size))
	b := make([]byte, size)
	_, err := io.ReadFull(r.in, b)
	must(r.t, err)
	return binary.BigEndian.Uint16(b), binary.BigEndian.Uint16(b[2:]), b[4:]
}

// receive returns the content of the next frame, which must have that key.
func (r *raw) receive(key uint16) []byte {
	r.t.Helper()
	got, _, content := r.next()
	if got != key {
		r.t.Fatalf("got frame %#x %.200q, want %#x", got, content, key)
	}
	return content
}

func (r *raw) want(key uint16, fields ...any) {
	r.t.Helper()
	same(r.t, "content", r.receive(key), encode([]byte{}, fields...))
}

const correlation = 77

func (r *raw) call(key uint16, fields ...any) (code uint16, rest []byte) {
	r.t.Helper()
	r.send(key, append([]any{correlation}, fields...)...)
	content := r.receive(key | response)
	same(r.t, "correlation id", content[:4], encode(nil, correlation))
	return binary.BigEndian.Uint16(content[4:]), content[6:]
}

func (r *raw) expect(want, key uint16, fields ...any) (rest []byte) {
	r.t.Helper()
	code, rest := r.call(key, fields...)
	same(r.t, "response code", code, want)
	return rest
}

// wantQuiet shows that nothing came before the answer to a request that goes
// through the stream's log.
func (r *raw) wantQuiet(stream string) {
	r.t.Helper()
	r.expect(ok, streamStats, stream)
}

func (r *raw) wantHangUp() {
	r.t.Helper()
	if b, err := r.in.ReadByte(); err == nil {
		r.t.Fatalf("got %#x, want the end of the connection", b)
	}
}

func (r *raw) wantClose(code uint16) (reason string) {
	r.t.Helper()
	content := r.receive(closeConnection)
	same(r.t, "closing code for "+string(content[8:]), binary.BigEndian.Uint16(content[4:]), code)
	r.wantHangUp()
	return string(content[8:])
}

// publishFrame numbers the messages from id on.
func publishFrame(publisher uint8, id uint64, messages ...string) []byte {
	fields := []any{publisher, len(messages)}
	for i, m := range messages {
		fields = append(fields, id+uint64(i), len(m), []byte(m))
	}
	return frame(publish, 1, fields...)
}

func (r *raw) wantConfirms(publisher uint8, id uint64, count int) {
	r.t.Helper()
	for end := id + uint64(count); id < end; {
		content := r.receive(publishConfirm)
		same(r.t, "publisher", content[0], publisher)
		for ids := content[5:]; len(ids) > 0; ids, id = ids[8:], id+1 {
			same(r.t, "confirmed id", binary.BigEndian.Uint64(ids), id)
		}
	}
}

func (r *raw) publish(publisher uint8, id uint64, messages ...string) {
	r.t.Helper()
	r.write(publishFrame(publisher, id, messages...))
	r.wantConfirms(publisher, id, len(messages))
}

type chunk struct {
	subscription      uint8
	committed, offset uint64
	messages          []string
}

// chunk takes the next frame, which must be a sound chunk without batches.
func (r *raw) chunk() (c chunk) {
	r.t.Helper()
	key, version, b := r.next()
	same(r.t, "key", key, deliver)
	if c.subscription, b = b[0], b[1:]; version == 2 {
		c.committed, b = binary.BigEndian.Uint64(b), b[8:]
	}
	c.offset = binary.BigEndian.Uint64(b[24:])
	for e, rest, more := streamentry.Cut(b[48:]); more; e, rest, more = streamentry.Cut(rest) {
		c.messages = append(c.messages, string(e.Message()))
	}
	same(r.t, "the chunk's start", b[:8], encode(nil, uint16(0x5000), uint16(len(c.messages)), len(c.messages)))
	same(r.t, "its checksum and size", b[32:48], encode(nil, crc32.ChecksumIEEE(b[48:]), len(b)-48, 0, 0))
	return c
}

func (r *raw) wantMessages(offset uint64, messages ...string) {
	r.t.Helper()
	for len(messages) > 0 {
		c := r.chunk()
		count := min(len(c.messages), len(messages))
		same(r.t, "chunk", []any{c.offset, c.messages}, []any{offset, messages[:count]})
		offset, messages = offset+uint64(count), messages[count:]
	}
}

func (r *raw) subscribeAlone(id uint8, stream, name string, more ...string) {
	r.t.Helper()
	r.expect(ok, subscribe, id, stream, first, uint16(100), append(pairs{"single-active-consumer", "true", "name", name}, more...))
}

// wantUpdate returns what answers the update with an offset specification.
func (r *raw) wantUpdate(subscription, active uint8) (answer func(specification ...any)) {
	r.t.Helper()
	content := r.receive(consumerUpdate)
	same(r.t, "subscription and activity", content[4:], []byte{subscription, active})
	return func(specification ...any) {
		r.send(consumerUpdate|response, append([]any{content[:4], ok}, specification...)...)
	}
}
