package protocol_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

const defaultFrameMax = 128 << 10

// raw is a client that sends exactly the frames it is told to, and sees each
// frame of the broker's. Unless a method says otherwise, it uses channel 1.
type raw struct {
	t        *testing.T
	socket   *net.TCPConn
	in       *bufio.Reader
	frameMax int
}

// hello is what a raw client says in its handshake.
type hello struct {
	mechanism, response string
	capabilities        []string
	tune                amqp.ConnectionTuneOK
	vhost               string
}

func usualHello() hello {
	return hello{
		mechanism: "PLAIN", response: "\x00guest\x00guest", vhost: "/",
		capabilities: []string{"authentication_failure_close", "consumer_cancel_notify", "connection.blocked"},
		tune:         amqp.ConnectionTuneOK{ChannelMax: 2047, FrameMax: defaultFrameMax},
	}
}

func dial(t *testing.T, b *brokertest.Node) *raw {
	t.Helper()
	address, err := url.Parse(b.URL())
	brokertest.Must(t, err)
	socket, err := net.Dial("tcp", address.Host)
	brokertest.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() }) // The test may have closed it.
	brokertest.Must(t, socket.SetDeadline(time.Now().Add(brokertest.Patience)))
	return &raw{t, socket.(*net.TCPConn), bufio.NewReader(socket), defaultFrameMax}
}

// connect opens a connection and its channel 1.
func connect(t *testing.T, b *brokertest.Node, changes ...func(*hello)) *raw {
	t.Helper()
	h := usualHello()
	for _, change := range changes {
		change(&h)
	}
	c := dial(t, b)
	c.logIn(h)
	c.tune(h)
	next[*amqp.ConnectionOpenOK](c)
	call[*amqp.ChannelOpenOK](c, &amqp.ChannelOpen{})
	return c
}

func withoutCapabilities(h *hello) { h.capabilities = nil }

func (c *raw) logIn(h hello) *amqp.ConnectionStart {
	c.t.Helper()
	c.write([]byte(amqp.ProtocolHeader))
	start := next[*amqp.ConnectionStart](c)
	var capabilities, properties amqp.Table
	for _, name := range h.capabilities {
		capabilities = capabilities.With(name, amqp.Bool(true))
		properties = properties.With("capabilities", amqp.Nested(capabilities))
	}
	c.sendOn(0, &amqp.ConnectionStartOK{Properties: properties, Mechanism: h.mechanism, Response: h.response, Locale: "en_US"})
	return start
}

func (c *raw) tune(h hello) *amqp.ConnectionTune {
	c.t.Helper()
	offer := next[*amqp.ConnectionTune](c)
	c.frameMax = int(h.tune.FrameMax)
	c.sendOn(0, &h.tune, &amqp.ConnectionOpen{VHost: h.vhost})
	return offer
}

func (c *raw) write(b []byte) {
	c.t.Helper()
	_, err := c.socket.Write(b)
	brokertest.Must(c.t, err)
}

func (c *raw) send(methods ...amqp.Method) { c.t.Helper(); c.sendOn(1, methods...) }

func (c *raw) sendOn(channel uint16, methods ...amqp.Method) {
	c.t.Helper()
	c.write(frames(channel, methods...))
}

func frames(channel uint16, methods ...amqp.Method) (b []byte) {
	for _, m := range methods {
		b = amqp.AppendMethod(b, channel, m)
	}
	return b
}

// message is a publish or a delivery.
type message struct {
	exchange, key string
	mandatory     bool
	properties    []byte
	body          string
}

func (m message) frames(channel uint16, frameMax int) []byte {
	if m.properties == nil {
		m.properties = []byte{0, 0}
	}
	b := frames(channel, &amqp.BasicPublish{Exchange: []byte(m.exchange), RoutingKey: []byte(m.key), Mandatory: m.mandatory})
	return amqp.AppendContent(b, channel, m.properties, []byte(m.body), frameMax)
}

func (m message) header(name string) any {
	var p amqp.Properties
	if err := p.Parse(m.properties); err != nil {
		return err
	}
	v, _ := p.Headers().Get(name)
	return v.Any()
}

func (c *raw) publish(messages ...message) {
	c.t.Helper()
	var b []byte
	for _, m := range messages {
		b = append(b, m.frames(1, c.frameMax)...)
	}
	c.write(b)
}

func with(property amqp.Property, text string) []byte {
	return new(amqp.Properties).AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: property, Text: text}}})
}

func withHeader(name string, v amqp.Value) []byte {
	return new(amqp.Properties).AppendEdited(nil, amqp.Edit{SetHeaders: one(name, v)})
}

func one(name string, v amqp.Value) amqp.Table { return amqp.Table{{Name: name, Value: v}} }

func (c *raw) tryFrame() (amqp.Frame, error) {
	head, err := c.in.Peek(7)
	if err != nil {
		return amqp.Frame{}, err
	}
	wire := make([]byte, binary.BigEndian.Uint32(head[3:])+amqp.FrameOverhead)
	if _, err := io.ReadFull(c.in, wire); err != nil {
		return amqp.Frame{}, err
	}
	f, _, err := amqp.CutFrame(wire, c.frameMax-amqp.FrameOverhead)
	return f, err
}

func (c *raw) frame() amqp.Frame {
	c.t.Helper()
	for {
		f, err := c.tryFrame()
		brokertest.Must(c.t, err)
		if f.Type != amqp.FrameHeartbeat {
			return f
		}
	}
}

func (c *raw) method() amqp.Method {
	c.t.Helper()
	m, err := amqp.DecodeMethod(c.frame().Payload)
	brokertest.Must(c.t, err)
	return m
}

// next reads a method, which has to be an M.
func next[M amqp.Method](c *raw) M {
	c.t.Helper()
	m := c.method()
	want, ok := m.(M)
	if !ok {
		c.t.Fatalf("got %v %+v, want %v", m.ID(), m, want.ID())
	}
	return want
}

func call[M amqp.Method](c *raw, request amqp.Method) M {
	c.t.Helper()
	c.send(request)
	return next[M](c)
}

func (c *raw) content() message {
	c.t.Helper()
	size, properties, err := amqp.ParseContentHeader(c.frame().Payload)
	brokertest.Must(c.t, err)
	var body []byte
	for uint64(len(body)) < size {
		body = append(body, c.frame().Payload...)
	}
	return message{properties: properties, body: string(body)}
}

func (c *raw) consume(queue, tag string) {
	c.t.Helper()
	call[*amqp.BasicConsumeOK](c, &amqp.BasicConsume{Queue: queue, ConsumerTag: tag})
}

func (c *raw) qos(count uint16, global bool) {
	c.t.Helper()
	call[*amqp.BasicQosOK](c, &amqp.BasicQos{PrefetchCount: count, Global: global})
}

// wantDeliveries reads these bodies, in order, and returns the last delivery.
func (c *raw) wantDeliveries(bodies ...string) (d *amqp.BasicDeliver, m message) {
	c.t.Helper()
	for _, want := range bodies {
		d = next[*amqp.BasicDeliver](c)
		if m = c.content(); m.body != want {
			c.t.Fatalf("delivery %d is %.40q, want %.40q", d.DeliveryTag, m.body, want)
		}
	}
	return d, m
}

// depth returns a queue's ready count. The request follows all earlier ones through
// the queue's shard, so it also fails the test if they caused any unread frame.
func (c *raw) depth(queue string) int {
	c.t.Helper()
	return int(call[*amqp.QueueDeclareOK](c, &amqp.QueueDeclare{Queue: queue, Passive: true}).Messages)
}

func (c *raw) wantDepth(queue string, want int) {
	c.t.Helper()
	if got := c.depth(queue); got != want {
		c.t.Fatalf("queue %q has %d ready messages, want %d", queue, got, want)
	}
}

// wantClose skips to the next close, and completes it. A text that ends in "..." is a prefix.
func (c *raw) wantClose(code amqp.ReplyCode, cause amqp.MethodID, text string) {
	c.t.Helper()
	var got amqp.ChannelClose
	for got.Code == 0 {
		f := c.frame()
		if f.Type != amqp.FrameMethod {
			continue
		}
		m, err := amqp.DecodeMethod(f.Payload)
		brokertest.Must(c.t, err)
		connection := false
		switch m := m.(type) {
		case *amqp.ChannelClose:
			got = *m
			c.sendOn(f.Channel, &amqp.ChannelCloseOK{}, &amqp.ChannelOpen{})
			next[*amqp.ChannelOpenOK](c)
		case *amqp.ConnectionClose:
			got, connection = amqp.ChannelClose(*m), true
			c.sendOn(0, &amqp.ConnectionCloseOK{})
			c.wantEnd()
		default:
			continue
		}
		if want := code >= 500 || code == amqp.ConnectionForced; connection != want {
			c.t.Errorf("%+v closed the connection: %v", got, connection)
		}
	}
	prefix, isPrefix := strings.CutSuffix(code.String()+" - "+text, "...")
	if got.Code != code || got.Cause != cause || !strings.HasPrefix(got.Text, prefix) || !isPrefix && got.Text != prefix {
		c.t.Errorf("closed with %d, %v, %q\nwant        %d, %v, %q", got.Code, got.Cause, got.Text, code, cause, text)
	}
}

// wantEnd wants the broker to close the socket without another frame.
func (c *raw) wantEnd() {
	c.t.Helper()
	if f, err := c.tryFrame(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %+v, %v, want the socket closed", f, err)
	}
}

// eachKind runs a test on a classic and on a quorum queue, named "q".
func eachKind(t *testing.T, test func(t *testing.T, b *brokertest.Node), args ...brokertest.Arg) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			b := brokertest.Start(t)
			b.Declare("q", append([]brokertest.Arg{brokertest.Argument("x-queue-type", kind)}, args...)...)
			test(t, b)
		})
	}
}

func start(t *testing.T, options ...brokertest.Option) *brokertest.Node {
	t.Helper()
	t.Parallel()
	return brokertest.Start(t, options...)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
