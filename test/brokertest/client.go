package brokertest

import (
	"context"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/bubble"
)

// URL returns the address of the running node, with guest's credentials.
func (n *Node) URL() string {
	n.t.Helper()
	if n.Broker == nil {
		n.t.Fatalf("node %q is not running", n.Name)
	}
	return n.Broker.URL()
}

// Dial opens a connection of the test's own.
func (n *Node) Dial() *amqp.Connection {
	n.t.Helper()
	conn, err := n.TryDial(amqp.Config{})
	Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }) // The test may have ended it.
	return conn
}

// TryDial is Dial for a connection that may be refused. The caller closes it.
func (n *Node) TryDial(config amqp.Config) (*amqp.Connection, error) {
	n.t.Helper()
	config.Locale = "en_US"
	config.Dial = func(_, address string) (net.Conn, error) {
		socket, err := bubble.SocketsOf(n.t).Dial(context.Background(), address)
		if err != nil {
			return nil, err
		}
		return socket, socket.SetDeadline(time.Now().Add(Patience)) // The library lifts it after the handshake.
	}
	return amqp.DialConfig(n.URL(), config)
}

// Channel opens a channel on the connection that the helpers share, which is
// replaced if it has closed.
func (n *Node) Channel() *amqp.Channel {
	n.t.Helper()
	if n.shared == nil || n.shared.IsClosed() {
		n.shared = n.Dial()
	}
	ch, err := n.shared.Channel()
	Must(n.t, err)
	return ch
}

// Arg sets an argument of a queue.
type Arg func(amqp.Table)

// Argument sets any argument.
func Argument(key string, value any) Arg { return func(t amqp.Table) { t[key] = value } }

// Classic makes a classic queue.
func Classic() Arg { return Argument("x-queue-type", "classic") }

// Stream makes a stream.
func Stream() Arg { return Argument("x-queue-type", "stream") }

// TTL expires messages after d.
func TTL(d time.Duration) Arg { return Argument("x-message-ttl", d.Milliseconds()) }

// MaxLength bounds the number of ready messages.
func MaxLength(n int) Arg { return Argument("x-max-length", int64(n)) }

// Members sets a quorum queue's member count.
func Members(n int) Arg { return Argument("x-quorum-initial-group-size", int64(n)) }

// LedHere puts the queue's leader on the node that it is declared through.
func LedHere() Arg { return Argument("x-queue-leader-locator", "client-local") }

// DeadLetterTo sends dead letters to a queue.
func DeadLetterTo(queue string) Arg {
	return func(t amqp.Table) { t["x-dead-letter-exchange"], t["x-dead-letter-routing-key"] = "", queue }
}

// Declare declares a durable queue, a quorum queue unless args say otherwise.
func (n *Node) Declare(queue string, args ...Arg) {
	n.t.Helper()
	Must(n.t, n.TryDeclare(queue, args...))
}

// TryDeclare is Declare for one that may be refused.
func (n *Node) TryDeclare(queue string, args ...Arg) error {
	n.t.Helper()
	table := amqp.Table{"x-queue-type": "quorum"}
	for _, arg := range args {
		arg(table)
	}
	ch := n.Channel()
	if _, err := ch.QueueDeclare(queue, true, false, false, false, table); err != nil {
		return err
	}
	return ch.Close()
}

func (n *Node) send(exchange, key string, msg amqp.Publishing) *amqp.DeferredConfirmation {
	n.t.Helper()
	if n.publisher == nil || n.publisher.IsClosed() {
		n.publisher = n.Channel()
		Must(n.t, n.publisher.Confirm(false))
	}
	confirm, err := n.publisher.PublishWithDeferredConfirm(exchange, key, false, false, msg)
	Must(n.t, err)
	return confirm
}

func (n *Node) acked(confirm *amqp.DeferredConfirmation) bool {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	acked, err := confirm.WaitContext(ctx)
	if err != nil {
		n.t.Fatalf("publish %d was neither acked nor nacked in %v", confirm.DeliveryTag, Patience)
	}
	return acked
}

// Publish publishes one message and reports whether the broker acked it.
func (n *Node) Publish(exchange, key string, msg amqp.Publishing) (acked bool) {
	n.t.Helper()
	return n.acked(n.send(exchange, key, msg))
}

// PublishConfirmed sends persistent messages to a queue and wants each acked.
func (n *Node) PublishConfirmed(queue string, bodies ...string) {
	n.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		confirms[i] = n.send("", queue, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
	}
	for i, confirm := range confirms {
		if !n.acked(confirm) {
			n.t.Fatalf("message %.40q to queue %q was not acked", bodies[i], queue)
		}
	}
}

// Get waits for a queue's next message, and acks it.
func (n *Node) Get(queue string) amqp.Delivery {
	n.t.Helper()
	ch := n.Channel()
	var delivery amqp.Delivery
	Eventually(n.t, fmt.Sprintf("queue %q has a message", queue), func() (found bool) {
		var err error
		delivery, found, err = ch.Get(queue, false)
		Must(n.t, err)
		return found
	})
	Must(n.t, delivery.Ack(false))
	Must(n.t, ch.Close())
	return delivery
}

// WantMessages consumes and acks exactly these messages, in this order, and
// returns them.
func (n *Node) WantMessages(queue string, bodies ...string) []amqp.Delivery {
	n.t.Helper()
	ch := n.Channel()
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	Must(n.t, err)
	got := make([]amqp.Delivery, len(bodies))
	for i, want := range bodies {
		if got[i] = Receive(n.t, deliveries); string(got[i].Body) != want {
			n.t.Fatalf("message %d of queue %q is %.40q, want %.40q", i, queue, got[i].Body, want)
		}
		Must(n.t, got[i].Ack(false))
	}
	Must(n.t, ch.Close())
	n.WantEmpty(queue)
	return got
}

// Depth returns the number of ready messages in a queue.
func (n *Node) Depth(queue string) int {
	n.t.Helper()
	ch := n.Channel()
	info, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	Must(n.t, err)
	Must(n.t, ch.Close())
	return info.Messages
}

// WantDepth waits until a queue has that many ready messages.
func (n *Node) WantDepth(queue string, want int) {
	n.t.Helper()
	got := want
	defer func() {
		if got != want {
			n.t.Logf("it has %d", got)
		}
	}()
	Eventually(n.t, fmt.Sprintf("queue %q has %d ready messages", queue, want), func() bool {
		got = n.Depth(queue)
		return got == want
	})
}

// WantEmpty wants a queue to have no ready message now.
func (n *Node) WantEmpty(queue string) {
	n.t.Helper()
	if depth := n.Depth(queue); depth != 0 {
		n.t.Fatalf("queue %q has %d ready messages, want none", queue, depth)
	}
}

// Numbered returns the bodies "prefix-0", "prefix-1" and so on.
func Numbered(prefix string, count int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return bodies
}
