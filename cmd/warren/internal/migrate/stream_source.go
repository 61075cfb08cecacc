package migrate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/streamwire"
)

const (
	plainStreamScheme  = "rabbitmq-stream"
	secureStreamScheme = "rabbitmq-stream+tls"

	// maxStreamFrame bounds a chunk, which RabbitMQ sends whole whatever was agreed.
	maxStreamFrame = maxMessage + 1<<20
	// A connection has one request and one subscription at a time.
	correlationID  = 1
	subscriptionID = 0
)

// streamSource is one connection to the source's stream port. The usual client library
// hands out decoded messages, and neither their bytes nor the chunks that hold stored offsets.
type streamSource struct {
	conn   net.Conn
	in     *bufio.Reader
	chunks []*streamwire.Chunk // Received, and not yet asked for.
}

// streamRefusal is an answer other than OK.
type streamRefusal streamwire.Code

func (r streamRefusal) Error() string {
	return "the source's stream port answered: " + cmp.Or(map[streamwire.Code]string{
		streamwire.CodeNoStream: "there is no such stream", streamwire.CodeStreamUnavailable: "the stream is not available",
		streamwire.CodeLoginRefused: "the login is refused", streamwire.CodeVHostRefused: "the vhost is refused",
		streamwire.CodeAccessRefused: "access is refused",
	}[streamwire.Code(r)], fmt.Sprintf("code %#02x", uint16(r)))
}

// findStreamPort takes the source's word for its stream port, unless one was given. It
// never sends in plain text a password that goes to AMQP over TLS.
func (m *migration) findStreamPort() {
	for _, l := range m.overview.Listeners {
		scheme := map[string]string{"stream": plainStreamScheme, "stream/ssl": secureStreamScheme}[l.Protocol]
		if m.fromStream == "" && m.stream == nil && scheme != "" && (scheme == secureStreamScheme) == (m.amqp.Scheme == "amqps") {
			m.stream = &url.URL{Scheme: scheme, User: m.amqp.User, Host: net.JoinHostPort(m.amqp.Hostname(), strconv.Itoa(l.Port))}
		}
	}
}

func (m *migration) dialStream(ctx context.Context, u *url.URL, vhost string) (*streamSource, error) {
	conn, err := openSocket(ctx, u, u.Scheme == secureStreamScheme, "5552", "5551")
	if err != nil {
		return nil, fmt.Errorf("%w: name the source's stream port with --from-stream, or give --from-stream=off to read over AMQP", err)
	}
	s := &streamSource{conn: conn, in: bufio.NewReaderSize(conn, 256<<10)}
	if err := s.handshake(u.User, vhost, &m.overview); err != nil {
		return nil, errors.Join(fmt.Errorf("logging in at %s: %w", u.Host, err), conn.Close())
	}
	return s, nil
}

func request(key streamwire.Key) streamwire.Frame { return streamwire.NewFrame(key).U32(correlationID) }

func (s *streamSource) handshake(user *url.Userinfo, vhost string, source *overview) error {
	answer, err := s.call(request(streamwire.KeyPeerProperties).Properties("connection_name", "warren migrate"))
	if err != nil {
		return err
	}
	// Warren may listen on the same port of the same host, with the source in a container.
	if isWarren := answer.Properties()["warren_version"] != ""; isWarren != source.isWarren() {
		return errors.New("that is another broker than the source; name the source's stream port with --from-stream")
	}
	if _, err := s.call(request(streamwire.KeySaslHandshake)); err != nil {
		return err
	}
	password, _ := user.Password()
	plain := "\x00" + user.Username() + "\x00" + password
	if _, err := s.call(append(request(streamwire.KeySaslAuthenticate).Text("PLAIN").Count(len(plain)), plain...)); err != nil {
		return err
	}
	tune, err := s.expect(streamwire.KeyTune)
	if err != nil {
		return err
	}
	// No heartbeats: every wait here has a deadline.
	if err := s.write(streamwire.NewFrame(streamwire.KeyTune | streamwire.ResponseBit).U32(tune.U32()).U32(0).Sealed()); err != nil {
		return err
	}
	_, err = s.call(request(streamwire.KeyOpen).Text(vhost))
	return err
}

func (s *streamSource) close() {
	// Only a courtesy, which keeps a warning out of the source's log.
	_, _ = s.call(request(streamwire.KeyClose).Code(streamwire.CodeOK).Text("done"))
	_ = s.conn.Close()
}

func (s *streamSource) write(b []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := s.conn.Write(b)
	return err
}

// idle reports whether nothing arrives for a while.
func (s *streamSource) idle(wait time.Duration) bool {
	if s.in.Buffered() > 0 || s.conn.SetReadDeadline(time.Now().Add(wait)) != nil {
		return false
	}
	_, err := s.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// frame returns the next frame, in memory of its own. It keeps a delivered chunk for nextChunk.
func (s *streamSource) frame() (streamwire.Key, *streamwire.Fields, error) {
	var content bytes.Buffer
	// Memory grows with what arrives, and the deadline moves on with it.
	read := func(size int64) (err error) {
		for ; size > 0 && err == nil; size -= 1 << 20 {
			if err = s.conn.SetReadDeadline(time.Now().Add(patience)); err == nil {
				_, err = io.CopyN(&content, s.in, min(size, 1<<20))
			}
		}
		return err
	}
	err := read(4)
	if err == nil {
		size := int64(binary.BigEndian.Uint32(content.Next(4)))
		if size > maxStreamFrame {
			return 0, nil, fmt.Errorf("a frame has %d bytes, and %d is the most; is that the stream protocol?", size, maxStreamFrame)
		}
		err = read(size)
	}
	if err != nil {
		return 0, nil, fmt.Errorf("reading from the source: %w", err)
	}
	f := &streamwire.Fields{Rest: content.Bytes()}
	key, _ := streamwire.Key(f.U16()), f.U16()
	switch key {
	case streamwire.KeyClose:
		f.Take(6)
		return 0, nil, errors.New("the source closed the connection: " + f.Text())
	case streamwire.KeyMetadataUpdate:
		return 0, nil, errors.New("the stream was deleted, or is no longer available on that node")
	case streamwire.KeyDeliver:
		f.U8() // The subscription.
		chunk, err := f.Chunk()
		if err != nil {
			return 0, nil, err
		}
		s.chunks = append(s.chunks, chunk) // The credit bounds them.
	}
	return key, f, nil
}

func (s *streamSource) expect(wanted streamwire.Key) (*streamwire.Fields, error) {
	for {
		if key, f, err := s.frame(); err != nil || key == wanted {
			return f, err
		}
	}
}

// call sends a request, and returns what follows the code of a successful answer. The answer
// to Metadata has no code.
func (s *streamSource) call(f streamwire.Frame) (*streamwire.Fields, error) {
	if err := s.write(f.Sealed()); err != nil {
		return nil, err
	}
	answer, err := s.expect(f.Key() | streamwire.ResponseBit)
	if err != nil {
		return nil, err
	}
	if answer.U32(); f.Key() == streamwire.KeyMetadata {
		return answer, nil
	}
	if code := streamwire.Code(answer.U16()); code != streamwire.CodeOK {
		return nil, streamRefusal(code)
	}
	return answer, nil
}

// streamSpan is where a stream's oldest chunk starts, and its newest committed one.
type streamSpan struct {
	first, lastChunk uint64
	empty            bool
}

func (s *streamSource) span(stream string) (streamSpan, error) {
	answer, err := s.call(request(streamwire.KeyStreamStats).Text(stream))
	if err != nil {
		return streamSpan{}, err
	}
	stats := map[string]int64{}
	for range answer.Count(10) {
		name := answer.Text()
		stats[name] = int64(answer.U64())
	}
	last, given := stats["committed_chunk_id"]
	if !given || answer.Short {
		return streamSpan{}, errors.New("the source does not say where the stream ends")
	}
	return streamSpan{first: uint64(max(stats["first_chunk_id"], 0)), lastChunk: uint64(last), empty: last < 0}, nil
}

// members returns the addresses that the nodes with a replica of the stream advertise.
func (s *streamSource) members(stream string) (addresses []string, err error) {
	answer, err := s.call(request(streamwire.KeyMetadata).Texts([]string{stream}))
	if err != nil {
		return nil, err
	}
	for range answer.Count(8) {
		_, host, port := answer.U16(), answer.Text(), answer.U32()
		addresses = append(addresses, net.JoinHostPort(host, fmt.Sprint(port)))
	}
	return addresses, nil
}

// subscription says where to read from, and how many chunks may be on their way.
type subscription struct {
	kind, credit uint16
	offset       uint64
	tracking     bool
}

func (s *streamSource) subscribe(stream string, sub subscription) error {
	f := request(streamwire.KeySubscribe).U8(subscriptionID).Text(stream).U16(sub.kind)
	if sub.kind == streamwire.OffsetAbsolute {
		f = f.U64(sub.offset)
	}
	if f = f.U16(sub.credit); sub.tracking {
		f = f.Properties("chunk_selector", "all")
	}
	_, err := s.call(f)
	return err
}

// subscribe returns a connection that is reading the stream. RabbitMQ serves it only on a
// node that has a replica.
func (m *migration) subscribe(ctx context.Context, q queueName, sub subscription) (*streamSource, error) {
	for u, others := *m.stream, []string(nil); ; u.Host, others = others[0], others[1:] {
		s, err := m.dialStream(ctx, &u, q.VHost)
		if err == nil {
			if err = s.subscribe(q.Name, sub); err == nil {
				return s, nil
			}
			if others == nil && errors.Is(err, streamRefusal(streamwire.CodeStreamUnavailable)) {
				others, _ = s.members(q.Name) // Without them, the refusal stands.
			}
			s.close()
		}
		if len(others) == 0 {
			return nil, err
		}
	}
}

// nextChunk returns nothing if the source is silent for wait.
func (s *streamSource) nextChunk(wait time.Duration) (*streamwire.Chunk, error) {
	for len(s.chunks) == 0 {
		if s.idle(wait) {
			return nil, nil
		}
		if _, _, err := s.frame(); err != nil {
			return nil, err
		}
	}
	chunk := s.chunks[0]
	s.chunks = s.chunks[1:]
	return chunk, nil
}

func (s *streamSource) askForChunk() error {
	return s.write(streamwire.NewFrame(streamwire.KeyCredit).U8(subscriptionID).U16(1).Sealed())
}
