package lifetime_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

var atLeastOnce bt.Arg = func(t amqp.Table) {
	t["x-dead-letter-strategy"], t["x-overflow"] = "at-least-once", "reject-publish"
}

func wantLog(t *testing.T, b *bt.Node, text string) {
	t.Helper()
	bt.Eventually(t, "the log says "+text, func() bool { return strings.Contains(b.Log(), text) })
}

func TestRetryLoopKeepsOneDeathForEachQueueAndReason(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("work", kind, bt.DeadLetterTo("wait"))
		b.Declare("wait", kind, bt.TTL(time.Second), bt.DeadLetterTo("work"))
		forged := []any{amqp.Table{"count": int64(7), "queue": "work", "reason": "rejected"}}
		send(t, b, "work", "job", amqp.Publishing{
			Expiration: "500000", Headers: amqp.Table{"CC": []any{"copy"}, "BCC": []any{"secret"}, "x-death": forged},
		})
		start, w := b.Clock.Now().Truncate(time.Second), newWorker(t, b)

		for range 2 {
			bt.Must(t, w.want("work", "job").Reject(false))
			b.WantDepth("wait", 1)
			b.Clock.Advance(time.Second)
		}

		d := w.want("work", "job")
		want := amqp.Table{
			"CC": []any{"copy"},
			"x-death": []any{
				amqp.Table{
					"count": int64(2), "queue": "wait", "reason": "expired", "exchange": "",
					"routing-keys": []any{"wait"}, "time": time.Unix(start.Unix()+1, 0),
				},
				amqp.Table{
					"count": int64(2), "queue": "work", "reason": "rejected", "exchange": "",
					"routing-keys": []any{"work", "copy"}, "time": time.Unix(start.Unix(), 0), "original-expiration": "500000",
				},
			},
			"x-first-death-queue": "work", "x-first-death-reason": "rejected", "x-first-death-exchange": "",
			"x-last-death-queue": "wait", "x-last-death-reason": "expired", "x-last-death-exchange": "",
		}
		delete(d.Headers, "x-delivery-count")
		delete(d.Headers, "x-acquired-count")
		if !reflect.DeepEqual(d.Headers, want) {
			t.Fatalf("got  %v\nwant %v", d.Headers, want)
		}
	})
}

func TestDeadLetterIsRoutedByAllItsOriginalKeys(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		w := newWorker(t, b)
		for queue, key := range map[string]string{"by-key": "work", "by-cc": "copy", "by-bcc": "secret"} {
			b.Declare(queue, kind)
			bt.Must(t, w.QueueBind(queue, key, "amq.direct", false, nil))
		}
		b.Declare("work", kind, bt.Argument("x-dead-letter-exchange", "amq.direct"))
		send(t, b, "work", "job", amqp.Publishing{Headers: amqp.Table{"CC": []any{"copy"}, "BCC": []any{"secret"}}})

		bt.Must(t, w.want("work", "job").Nack(false, false))

		for _, queue := range []string{"by-key", "by-cc", "by-bcc"} {
			if d := w.want(queue, "job"); d.Exchange != "amq.direct" || d.RoutingKey != "work" {
				t.Errorf("%s got it from %q with key %q", queue, d.Exchange, d.RoutingKey)
			}
		}
	})
}

func TestOnlyAQuorumTargetInheritsAQuorumSourcesCount(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("failed", kind)
		b.Declare("work", bt.DeadLetterTo("failed"))
		b.PublishConfirmed("work", "job")
		w := newWorker(t, b)

		bt.Must(t, w.want("work", "job").Reject(false))

		d, inherits := w.want("failed", "job"), strings.HasSuffix(t.Name(), "quorum")
		if d.Redelivered != inherits || (d.Headers["x-delivery-count"] == int64(1)) != inherits {
			t.Fatalf("redelivered=%v with %v", d.Redelivered, d.Headers)
		}
	})
}

func TestCycleWithoutARejectionSkipsOnlyTheQueueThatWouldCloseIt(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("loop", kind, bt.TTL(time.Second), bt.Argument("x-dead-letter-exchange", "amq.fanout"))
		b.Declare("audit", kind)
		w := newWorker(t, b)
		bt.Must(t, w.QueueBind("loop", "", "amq.fanout", false, nil))
		bt.Must(t, w.QueueBind("audit", "", "amq.fanout", false, nil))
		b.PublishConfirmed("loop", "job")

		b.Clock.Advance(time.Second)

		w.want("audit", "job")
		wantLog(t, b, "would circle through queue 'loop'")
		w.wantNone("loop")
	})
}

func TestDroppedMessagesAreLoggedWithTheirCause(t *testing.T) {
	b := bt.Start(t)
	b.Declare("full", bt.MaxLength(0), bt.Argument("x-overflow", "reject-publish"))
	b.Declare("to-full", bt.TTL(0), bt.DeadLetterTo("full"))
	b.Declare("to-nowhere", bt.TTL(0), bt.Argument("x-dead-letter-exchange", "absent"))
	b.Declare("plain", bt.TTL(0))

	for _, queue := range []string{"to-full", "to-nowhere", "plain"} {
		b.PublishConfirmed(queue, "job")
	}

	wantLog(t, b, `from=to-full reason="queue 'full' is full"`)
	wantLog(t, b, `from=to-nowhere reason="exchange 'absent' does not exist"`)
	wantLog(t, b, `from=plain reason="expired, with no dead-letter exchange"`)
}

func TestAtLeastOnceHoldsDeadLettersWhileTheTargetIsMissingOrFull(t *testing.T) {
	b := bt.Start(t)
	b.Declare("work", bt.TTL(0), bt.DeadLetterTo("failed"), atLeastOnce)
	b.PublishConfirmed("work", "a", "b", "c")
	b.LosePower()
	b.Restart()

	b.Declare("failed", bt.MaxLength(1), bt.Argument("x-overflow", "reject-publish"))

	w := newWorker(t, b)
	for _, body := range []string{"a", "b", "c"} {
		bt.Must(t, w.want("failed", body).Ack(false))
	}
}

func TestHeldDeadLettersCountTowardTheLimitUntilPurged(t *testing.T) {
	b := bt.Start(t)
	b.Declare("work", bt.TTL(0), bt.MaxLength(2), bt.DeadLetterTo("absent"), atLeastOnce)
	b.PublishConfirmed("work", "a", "b")
	if b.Publish("", "work", amqp.Publishing{}) {
		t.Fatal("a third message was accepted")
	}

	_, err := b.Channel().QueuePurge("work", false)
	bt.Must(t, err)

	b.PublishConfirmed("work", "c", "d")
}

func TestDeadLettersReachAnotherShardThroughAFailover(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		source, other := c.Nodes[0], c.Nodes[1]
		other.Declare("late", bt.LedHere())
		source.Declare("orders", bt.LedHere(), bt.TTL(time.Minute), bt.DeadLetterTo("late"))
		bodies := bt.Numbered("order", 3000)
		other.PublishConfirmed("orders", bodies...)
		deliveries, err := other.Channel().Consume("late", "", true, false, false, false, nil)
		bt.Must(t, err)

		c.Clock.Advance(time.Minute)
		arrived := map[string]bool{string(bt.Receive(t, deliveries).Body): true}
		source.Kill()

		for len(arrived) < len(bodies) {
			arrived[string(bt.Receive(t, deliveries).Body)] = true
		}
		other.WantEmpty("orders")
	})
}
