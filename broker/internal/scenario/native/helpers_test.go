// These tests drive the stream protocol, with RabbitMQ's Go client where it can
// say what is meant, and frame by frame elsewhere.
package native_test

import (
	"fmt"
	"net"
	"reflect"
	"strconv"
	"testing"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func listening(s *settings.Settings) { s.Stream.Plain = []string{"127.0.0.1:0"} }

func start(t testing.TB, options ...brokertest.Option) *brokertest.Node {
	t.Helper()
	return brokertest.Start(t, append(options, listening)...)
}

func addressOf(t testing.TB, n *brokertest.Node, protocol string) string {
	t.Helper()
	for _, l := range n.Broker.Admin().Health().Listeners {
		if l.Protocol == protocol {
			return net.JoinHostPort(l.Address, strconv.Itoa(l.Port))
		}
	}
	t.Fatalf("the node has no %s listener", protocol)
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	brokertest.Must(t, err)
}

func same(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// client is RabbitMQ's Go client.
type client struct {
	*stream.Environment
	t testing.TB
}

func optionsFor(uri string) *stream.EnvironmentOptions {
	const socketBuffer = 1 << 20
	return stream.NewEnvironmentOptions().SetUri(uri).SetReadBuffer(socketBuffer).SetWriteBuffer(socketBuffer).
		SetRPCTimeout(brokertest.Patience)
}

// connect declares the named streams.
func connect(t testing.TB, n *brokertest.Node, streams ...string) client {
	t.Helper()
	return connectWith(t, optionsFor("rabbitmq-stream://guest:guest@"+addressOf(t, n, "stream")+"/%2f"), streams...)
}

func connectWith(t testing.TB, options *stream.EnvironmentOptions, streams ...string) client {
	t.Helper()
	env, err := stream.NewEnvironment(options)
	must(t, err)
	t.Cleanup(func() { _ = env.Close() })
	for _, name := range streams {
		must(t, env.DeclareStream(name, nil))
	}
	return client{env, t}
}

type producer struct {
	*stream.Producer
	t        testing.TB
	confirms chan *stream.ConfirmationStatus
}

func (c client) producer(name string, options *stream.ProducerOptions) producer {
	c.t.Helper()
	p, err := c.NewProducer(name, options)
	must(c.t, err)
	batches, confirms := p.NotifyPublishConfirmation(), make(chan *stream.ConfirmationStatus, 1<<14)
	go func() {
		for batch := range batches {
			for _, status := range batch {
				confirms <- status
			}
		}
	}()
	return producer{p, c.t, confirms}
}

// publish sends one batch, and waits for its confirms.
func (p producer) publish(bodies ...string) {
	p.t.Helper()
	var batch []message.StreamMessage
	for _, body := range bodies {
		batch = append(batch, amqp.NewMessage([]byte(body)))
	}
	p.send(batch...)
}

func (p producer) send(batch ...message.StreamMessage) {
	p.t.Helper()
	must(p.t, p.BatchSend(batch))
	for range batch {
		if status := brokertest.Receive(p.t, p.confirms); !status.IsConfirmed() {
			p.t.Fatalf("publishing id %d failed: %v", status.GetPublishingId(), status.GetError())
		}
	}
}

type delivery struct {
	*amqp.Message
	stream string
	offset int64
}

type inbox chan delivery

func newInbox() inbox { return make(inbox, 1<<14) }

func (in inbox) take(c stream.ConsumerContext, m *amqp.Message) {
	in <- delivery{m, c.Consumer.GetStreamName(), c.Consumer.GetOffset()}
}

// want takes the next messages, which must have these bodies and consecutive offsets.
func (in inbox) want(t testing.TB, offset int64, bodies ...string) {
	t.Helper()
	for i, body := range bodies {
		d := brokertest.Receive(t, in)
		same(t, "offset and body", []any{d.offset, string(d.GetData())}, []any{offset + int64(i), body})
	}
}

func from() stream.OffsetSpecification { return stream.OffsetSpecification{} }

func reading(at stream.OffsetSpecification) *stream.ConsumerOptions {
	return stream.NewConsumerOptions().SetOffset(at).SetCRCCheck(true)
}

func (c client) consumer(name string, options *stream.ConsumerOptions) (*stream.Consumer, inbox) {
	c.t.Helper()
	in := newInbox()
	consumer, err := c.NewConsumer(name, in.take, options)
	must(c.t, err)
	return consumer, in
}

func (c client) read(name string, at stream.OffsetSpecification) inbox {
	c.t.Helper()
	_, in := c.consumer(name, reading(at))
	return in
}

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }
