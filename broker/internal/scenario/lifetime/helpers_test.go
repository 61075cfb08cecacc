// Package lifetime_test follows messages through expiry, limits, priorities, retries,
// dead-lettering, scheduling, deduplication and groups.
package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
)

// onBothTypes runs a test with classic queues and with quorum queues.
func onBothTypes(t *testing.T, test func(t *testing.T, b *bt.Node, kind bt.Arg)) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, bt.Start(t), bt.Argument("x-queue-type", kind))
		})
	}
}

// send publishes a persistent message, and wants it acked.
func send(t *testing.T, b *bt.Node, queue, body string, msg amqp.Publishing) {
	t.Helper()
	msg.Body, msg.DeliveryMode = []byte(body), amqp.Persistent
	if !b.Publish("", queue, msg) {
		t.Fatalf("%q was nacked", body)
	}
}

// worker is a channel that fetches messages and leaves them unsettled.
type worker struct {
	*amqp.Channel
	t *testing.T
}

func newWorker(t *testing.T, b *bt.Node) worker { return worker{b.Channel(), t} }

// want waits for the queue's next message.
func (w worker) want(queue, body string) (d amqp.Delivery) {
	w.t.Helper()
	bt.Eventually(w.t, queue+" has "+body, func() (found bool) {
		var err error
		d, found, err = w.Get(queue, false)
		bt.Must(w.t, err)
		return found
	})
	if string(d.Body) != body {
		w.t.Fatalf("got %q from %s, want %q", d.Body, queue, body)
	}
	return d
}

// wantNone also makes sure that the queue has heard of all that the channel settled.
func (w worker) wantNone(queue string) {
	w.t.Helper()
	d, found, err := w.Get(queue, false)
	if bt.Must(w.t, err); found {
		w.t.Fatalf("got %q from %s, want nothing", d.Body, queue)
	}
}

// wantAfter wants the queue's next message after exactly that delay.
func (w worker) wantAfter(b *bt.Node, delay time.Duration, queue, body string) amqp.Delivery {
	w.t.Helper()
	w.wantNone(queue)
	b.Clock.Advance(delay - time.Millisecond)
	w.wantNone(queue)
	b.Clock.Advance(time.Millisecond)
	return w.want(queue, body)
}

func wantHeader(t *testing.T, d amqp.Delivery, name string, want any) {
	t.Helper()
	if got := d.Headers[name]; got != want {
		t.Fatalf("header %s of %q is %#v, want %#v", name, d.Body, got, want)
	}
}
