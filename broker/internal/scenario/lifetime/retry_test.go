package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
)

func TestOnlyRejectsAndLostChannelsCountTowardTheDeliveryLimit(t *testing.T) {
	b := bt.Start(t)
	b.Declare("poison")
	b.Declare("jobs", bt.Argument("x-delivery-limit", int32(2)), bt.DeadLetterTo("poison"))
	send(t, b, "jobs", "job", amqp.Publishing{Headers: amqp.Table{"x-delivery-count": int64(99)}})
	w := newWorker(t, b)
	attempt := func(acquired, failed any) amqp.Delivery {
		t.Helper()
		d := w.want("jobs", "job")
		wantHeader(t, d, "x-acquired-count", acquired)
		wantHeader(t, d, "x-delivery-count", failed)
		return d
	}

	bt.Must(t, attempt(nil, nil).Nack(false, true))
	bt.Must(t, attempt(int64(1), nil).Reject(true))
	attempt(int64(2), int64(1))
	bt.Must(t, w.Close())
	b.WantDepth("jobs", 1)
	b.LosePower()
	b.Restart()
	w = newWorker(t, b)
	bt.Must(t, attempt(int64(3), int64(2)).Reject(true))

	wantHeader(t, w.want("poison", "job"), "x-first-death-reason", "delivery_limit")
}

func TestDefaultDeliveryLimitAllowsTwentyOneDeliveries(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs")
	b.PublishConfirmed("jobs", "job")
	w := newWorker(t, b)

	for range 21 {
		bt.Must(t, w.want("jobs", "job").Reject(true))
	}

	w.wantNone("jobs")
}

func TestQuorumQueueServesReturnsFirstUnlessItHasNoDeliveryLimit(t *testing.T) {
	b := bt.Start(t)
	for queue, c := range map[string]struct {
		limit int32
		want  []string
	}{"limited": {5, []string{"b", "a", "c"}}, "unlimited": {-1, []string{"c", "b", "a"}}} {
		b.Declare(queue, bt.Argument("x-delivery-limit", c.limit))
		b.PublishConfirmed(queue, "a", "b", "c")
		w := newWorker(t, b)
		first, second := w.want(queue, "a"), w.want(queue, "b")
		bt.Must(t, second.Nack(false, true))
		bt.Must(t, first.Nack(false, true))
		bt.Must(t, w.Close())

		if d := b.WantMessages(queue, c.want...)[1]; !d.Redelivered {
			t.Errorf("%q of %s is not flagged", d.Body, queue)
		}
	}
}

func retry(kind string, least, most int32) bt.Arg {
	return func(t amqp.Table) {
		t["x-delayed-retry-type"], t["x-delayed-retry-min"], t["x-delayed-retry-max"] = kind, least, most
	}
}

func TestDelayedRetryGrowsWithFailuresAndBlocksNothing(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs", retry("failed", 1000, 2500))
	b.PublishConfirmed("jobs", "flaky", "fine")
	w := newWorker(t, b)
	bt.Must(t, w.want("jobs", "flaky").Nack(false, true))
	bt.Must(t, w.want("jobs", "flaky").Reject(true))
	bt.Must(t, w.want("jobs", "fine").Ack(false))

	for _, delay := range []time.Duration{time.Second, 2 * time.Second, 2500 * time.Millisecond} {
		bt.Must(t, w.wantAfter(b, delay, "jobs", "flaky").Reject(true))
	}
	w.wantNone("jobs")
	b.Restart()
	newWorker(t, b).wantAfter(b, 2500*time.Millisecond, "jobs", "flaky")
}

func TestExponentialBackoffDoublesUpToTheMaximum(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs", retry("all", 1000, 6000), bt.Argument("x-delayed-retry-backoff", "exponential"))
	b.PublishConfirmed("jobs", "flaky")
	w := newWorker(t, b)

	for _, bounds := range [][2]int{{1000, 1250}, {2000, 2500}, {4000, 5000}, {4500, 6000}} {
		bt.Must(t, w.want("jobs", "flaky").Reject(true))
		w.wantNone("jobs")
		b.Clock.Advance(time.Duration(bounds[0]-1) * time.Millisecond)
		w.wantNone("jobs")
		b.Clock.Advance(time.Duration(bounds[1]-bounds[0]+1) * time.Millisecond)
	}
	w.want("jobs", "flaky")
}

func TestConsumerThatHoldsAMessageTooLongIsCancelledAndKeepsItsChannel(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs", bt.Argument("x-consumer-timeout", int32(60_000)))
	b.PublishConfirmed("jobs", "stuck")
	w := newWorker(t, b)
	cancelled := w.NotifyCancel(make(chan string, 1))
	deliveries, err := w.Consume("jobs", "slow", false, false, false, false, nil)
	bt.Must(t, err)
	bt.Receive(t, deliveries)

	d := w.wantAfter(b, time.Minute, "jobs", "stuck")

	if tag := bt.Receive(t, cancelled); tag != "slow" {
		t.Fatalf("cancelled %q", tag)
	}
	wantHeader(t, d, "x-acquired-count", int64(1))
	wantHeader(t, d, "x-delivery-count", nil)
}

func TestAMessageThatWaitsForItsRetryKeepsItsQueueFromExpiring(t *testing.T) {
	b := bt.Start(t)
	b.Declare("webhooks", bt.Argument("x-expires", 2000), bt.Argument("x-delayed-retry-type", "all"), bt.Argument("x-delayed-retry-min", 60_000))
	b.PublishConfirmed("webhooks", "call")
	w := newWorker(t, b)
	bt.Must(t, w.want("webhooks", "call").Reject(true))

	w.wantAfter(b, time.Minute, "webhooks", "call")
}

func TestATransactionWhoseDeliveryTimedOutPublishesNothing(t *testing.T) {
	b := bt.Start(t)
	b.Declare("orders", bt.Argument("x-consumer-timeout", 1000))
	b.Declare("payments")
	b.PublishConfirmed("orders", "order")
	ch := b.Channel()
	cancelled := ch.NotifyCancel(make(chan string, 1))
	bt.Must(t, ch.Tx())
	deliveries, err := ch.Consume("orders", "", false, false, false, false, nil)
	bt.Must(t, err)
	bt.Must(t, bt.Receive(t, deliveries).Ack(false))
	bt.Must(t, ch.Publish("", "payments", false, false, amqp.Publishing{Body: []byte("payment")}))
	b.Clock.Advance(time.Second)
	bt.Receive(t, cancelled)

	bt.WantCode(t, ch.TxCommit(), amqp.PreconditionFailed)

	b.WantEmpty("payments")
	b.WantMessages("orders", "order")
}
