package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	bt "github.com/warrenmq/warren/test/brokertest"
)

func TestScheduledMessageWaitsThroughAPowerCutAndBlocksNothing(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("reminders", kind, bt.TTL(time.Minute))
		inAnHour := b.Clock.Now().Add(time.Hour)
		send(t, b, "reminders", "timestamp", amqp.Publishing{Headers: amqp.Table{"x-deliver-at": inAnHour.Add(time.Hour)}})
		send(t, b, "reminders", "milliseconds", amqp.Publishing{Headers: amqp.Table{"x-deliver-at": inAnHour.UnixMilli()}})
		b.PublishConfirmed("reminders", "now")
		b.WantMessages("reminders", "now")
		b.Restart()
		b.LosePower()
		b.Restart()

		w := newWorker(t, b)
		bt.Must(t, w.wantAfter(b, time.Hour, "reminders", "milliseconds").Ack(false))
		w.wantAfter(b, time.Hour, "reminders", "timestamp")
	})
}

func TestDelayedExchangeRoutesByTheBindingsOfTheDueTime(t *testing.T) {
	b := bt.Start(t)
	bt.Must(t, b.Channel().ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	for body, delay := range map[string]any{"second": int64(9000), "first": "4000"} {
		if !b.Publish("later", "key", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-delay": delay}}) {
			t.Fatalf("%s was nacked", body)
		}
	}
	b.LosePower()
	b.Restart()
	b.Declare("inbox")
	w := newWorker(t, b)
	bt.Must(t, w.QueueBind("inbox", "key", "later", false, nil))

	d := w.wantAfter(b, 4*time.Second, "inbox", "first")
	w.wantAfter(b, 5*time.Second, "inbox", "second")

	if wantHeader(t, d, "x-delay", int64(-4000)); d.Exchange != "later" {
		t.Fatalf("it came from %q", d.Exchange)
	}
}

func TestDuplicateInsideTheWindowIsConfirmedAndNotEnqueued(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("payments", kind, bt.Argument("x-deduplication-window", int32(60_000)), bt.Argument("x-deduplication-header", "payment"))
		byHeader := amqp.Publishing{MessageId: "ignored", Headers: amqp.Table{"payment": "p-1"}}
		send(t, b, "payments", "by header", byHeader)
		send(t, b, "payments", "by id", amqp.Publishing{MessageId: "p-2"})
		b.LosePower()
		b.Restart()

		b.Clock.Advance(59 * time.Second)
		byHeader.MessageId = "different"
		send(t, b, "payments", "repeat", byHeader)
		send(t, b, "payments", "repeat", amqp.Publishing{MessageId: "p-2"})
		b.PublishConfirmed("payments", "no key", "no key")
		b.Clock.Advance(time.Second)
		send(t, b, "payments", "after the window", byHeader)

		b.WantMessages("payments", "by header", "by id", "no key", "no key", "after the window")
	})
}

func TestRetryLoopIsNotTakenForADuplicate(t *testing.T) {
	b := bt.Start(t)
	b.Declare("payments", bt.Argument("x-deduplication-window", int32(60_000)), bt.DeadLetterTo("payments"))
	send(t, b, "payments", "payment", amqp.Publishing{MessageId: "p-1"})
	w := newWorker(t, b)

	bt.Must(t, w.want("payments", "payment").Reject(false))

	w.want("payments", "payment")
}

func TestGroupIsServedOneAtATimeAndInOrderWhileOthersGoOn(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("accounts", kind, bt.Argument("x-message-groups", true))
		for _, body := range []string{"a1", "a2", "a3", "b1", "b2"} {
			send(t, b, "accounts", body, amqp.Publishing{Headers: amqp.Table{"x-group-id": body[:1]}})
		}
		w := newWorker(t, b)
		stuck := w.want("accounts", "a1")
		bt.Must(t, w.want("accounts", "b1").Ack(false))
		bt.Must(t, w.want("accounts", "b2").Ack(false))
		w.wantNone("accounts")
		bt.Must(t, stuck.Nack(false, true))
		w.want("accounts", "a1")

		b.Kill()
		b.Restart()

		w = newWorker(t, b)
		for _, body := range []string{"a1", "a2", "a3"} {
			d := w.want("accounts", body)
			w.wantNone("accounts")
			bt.Must(t, d.Ack(false))
		}
	})
}

func TestStuckGroupWithALongBacklogDoesNotBlockAnother(t *testing.T) {
	const backlog = 30_000 // More than one log entry looks through.
	b := bt.Start(t)
	b.Declare("accounts", bt.Argument("x-message-groups", true))
	ch := b.Channel()
	for range backlog {
		bt.Must(t, ch.Publish("", "accounts", false, false, amqp.Publishing{Headers: amqp.Table{"x-group-id": "stuck"}}))
	}
	b.WantDepth("accounts", backlog)
	send(t, b, "accounts", "free", amqp.Publishing{Headers: amqp.Table{"x-group-id": "other"}})

	deliveries, err := ch.Consume("accounts", "", false, false, false, false, nil)
	bt.Must(t, err)

	wantHeader(t, bt.Receive(t, deliveries), "x-group-id", "stuck")
	wantHeader(t, bt.Receive(t, deliveries), "x-group-id", "other")
}

func TestGetFindsAMessageBehindAStuckGroupAtItsFirstTry(t *testing.T) {
	b := bt.Start(t)
	b.Declare("accounts", bt.Argument("x-message-groups", true))
	w := newWorker(t, b)
	for range 100_000 {
		bt.Must(t, w.Publish("", "accounts", false, false, amqp.Publishing{Body: []byte("stuck"), Headers: amqp.Table{"x-group-id": "17"}}))
	}
	bt.Must(t, w.Publish("", "accounts", false, false, amqp.Publishing{Body: []byte("free")}))
	w.want("accounts", "stuck")

	d, _, err := w.Get("accounts", false)

	if bt.Must(t, err); string(d.Body) != "free" {
		t.Fatalf("got %q", d.Body)
	}
	w.wantNone("accounts")
}

func schedule(t *testing.T, b *bt.Node, queue, body string, after time.Duration) {
	t.Helper()
	send(t, b, queue, body, amqp.Publishing{Headers: amqp.Table{"x-deliver-at": b.Clock.Now().Add(after).UnixMilli()}})
}

func TestScheduledMessageKeepsItsQueueFromExpiring(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("reminders", kind, bt.Argument("x-expires", 10_000))
		b.Declare("witness", kind, bt.Argument("x-expires", 10_000))
		schedule(t, b, "reminders", "later", time.Hour)
		schedule(t, b, "witness", "sooner", time.Minute)

		b.Clock.Advance(time.Minute)
		wantReady(t, b, "witness", 1)
		b.Clock.Advance(58 * time.Minute)
		wantReady(t, b, "witness", -1)
		b.Clock.Advance(time.Minute)

		b.WantMessages("reminders", "later")
	})
}

// wantReady waits for a count of ready messages, or with -1 for the queue to be gone. It does not use the queue.
func wantReady(t *testing.T, b *bt.Node, queue string, want int64) {
	t.Helper()
	bt.Eventually(t, "the queue is as wanted", func() bool {
		q, err := b.Admin().Queue(t.Context(), admin.Ref{VHost: "/", Name: queue}, admin.History{})
		return want < 0 && err != nil || err == nil && q.QueueStats != nil && q.Ready == want
	})
}

func TestScheduledMessagesCountTowardTheLengthLimit(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("overflow", kind)
		b.Declare("reminders", kind, bt.MaxLength(3), bt.DeadLetterTo("overflow"))
		b.PublishConfirmed("reminders", "ready")
		for i, body := range bt.Numbered("later", 4) {
			schedule(t, b, "reminders", body, time.Duration(i+1)*time.Minute)
		}
		b.PublishConfirmed("reminders", "newest")

		b.Clock.Advance(time.Hour)

		b.WantMessages("reminders", "newest", "later-2", "later-3")
		b.WantMessages("overflow", "ready", "later-0", "later-1")
	})
}
