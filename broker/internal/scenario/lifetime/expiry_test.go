package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
)

func TestShortLivedMessageBehindALongLivedOneExpiresOnTime(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("late", kind)
		b.Declare("orders", kind, bt.DeadLetterTo("late"))
		send(t, b, "orders", "hour", amqp.Publishing{Expiration: "3600000"})
		send(t, b, "orders", "ten seconds", amqp.Publishing{Expiration: "10000"})

		d := newWorker(t, b).wantAfter(b, 10*time.Second, "late", "ten seconds")

		if d.Expiration != "" {
			t.Errorf("the dead letter still expires after %s", d.Expiration)
		}
		b.WantMessages("orders", "hour")
	})
}

func TestMessageThatExpiresDuringAnOutageIsDeadLettered(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("late", kind)
		b.Declare("orders", kind, bt.TTL(time.Minute), bt.DeadLetterTo("late"))
		b.PublishConfirmed("orders", "order-17")

		b.LosePower()
		b.Clock.Advance(time.Hour)
		b.Restart()

		b.WantMessages("late", "order-17")
		b.WantEmpty("orders")
	})
}

func TestTTLOfZeroReachesOnlyAConsumerThatIsReady(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("now", kind, bt.TTL(0))
		b.PublishConfirmed("now", "unheard")
		b.WantEmpty("now")
		deliveries, err := b.Channel().Consume("now", "", false, false, false, false, nil)
		bt.Must(t, err)

		b.PublishConfirmed("now", "heard")

		if d := bt.Receive(t, deliveries); string(d.Body) != "heard" {
			t.Fatalf("got %q", d.Body)
		}
	})
}

func TestHeldMessageKeepsItsDeadline(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("late", kind)
		b.Declare("orders", kind, bt.TTL(time.Second), bt.DeadLetterTo("late"))
		b.PublishConfirmed("orders", "slow")
		w := newWorker(t, b)
		d := w.want("orders", "slow")
		b.Clock.Advance(time.Minute)
		w.wantNone("late")

		bt.Must(t, d.Nack(false, true))

		wantHeader(t, w.want("late", "slow"), "x-first-death-reason", "expired")
	})
}

func TestUnusedQueueExpiresAndADeclareRenewsIt(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		expires := bt.Argument("x-expires", int32(10_000))
		b.Declare("temporary", kind, expires)
		b.PublishConfirmed("temporary", "kept")
		b.Clock.Advance(9 * time.Second)
		b.Declare("temporary", kind, expires)
		b.Clock.Advance(9 * time.Second)
		b.WantDepth("temporary", 1)

		b.Clock.Advance(10 * time.Second)

		_, err := b.Channel().QueueDeclarePassive("temporary", true, false, false, false, nil)
		bt.WantCode(t, err, amqp.NotFound)
	})
}

func TestAnOutageDoesNotExpireAQueue(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("polled", kind, bt.Argument("x-expires", 60_000))
		b.PublishConfirmed("polled", "kept")

		b.LosePower()
		b.Clock.Advance(time.Hour)
		b.Restart()

		b.WantMessages("polled", "kept")
		b.Clock.Advance(time.Minute)
		wantReady(t, b, "polled", -1)
	})
}
