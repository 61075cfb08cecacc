package lifetime_test

import (
	"bytes"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

var rejectWhenFull = bt.Argument("x-overflow", "reject-publish")

// wantInOrder consumes from a queue that is being fed as it empties.
func wantInOrder(t *testing.T, b *bt.Node, queue string, bodies ...string) {
	t.Helper()
	ch := b.Channel()
	deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
	bt.Must(t, err)
	for _, want := range bodies {
		if d := bt.Receive(t, deliveries); string(d.Body) != want {
			t.Fatalf("got %s from %s, want %s", d.Body, queue, want)
		}
	}
	bt.Must(t, ch.Close())
}

func wantForwarding(t *testing.T, b *bt.Node, queue string, want int64) {
	t.Helper()
	bt.Eventually(t, "the dead letters that wait are as many as wanted", func() bool {
		q, err := b.Admin().Queue(t.Context(), admin.Ref{VHost: "/", Name: queue}, admin.History{})
		return err == nil && q.QueueStats != nil && q.DeadLetters == want
	})
}

func deleteQueue(t *testing.T, b *bt.Node, queue string) {
	t.Helper()
	_, err := b.Channel().QueueDelete(queue, false, false, false)
	bt.Must(t, err)
}

func setPolicy(t *testing.T, b *bt.Node, queue string, definition wire.Table) {
	t.Helper()
	_, err := b.Admin().SetPolicy(t.Context(), admin.PolicySpec{VHost: "/", Name: queue, Pattern: "^" + queue + "$", Definition: definition})
	bt.Must(t, err)
}

func bindAll(t *testing.T, b *bt.Node, exchange string, queues ...string) {
	t.Helper()
	for _, queue := range queues {
		bt.Must(t, b.Channel().QueueBind(queue, queue, exchange, false, nil))
	}
}

func TestDeadLettersOfADeletedQueueAllArriveInOrder(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("failed", kind, bt.MaxLength(5), rejectWhenFull)
		b.Declare("work", bt.TTL(0), bt.DeadLetterTo("failed"), atLeastOnce)
		bodies := bt.Numbered("m", 50)
		b.PublishConfirmed("work", bodies...)
		wantForwarding(t, b, "work", 45)

		deleteQueue(t, b, "work")
		b.Restart()

		w := newWorker(t, b)
		for _, body := range bodies {
			bt.Must(t, w.want("failed", body).Ack(false))
		}
		b.WantEmpty("failed")
	})
}

func TestDeadLettersFollowATargetThatIsReplacedOrCorrected(t *testing.T) {
	b := bt.Start(t)
	b.Declare("failed", bt.MaxLength(0), rejectWhenFull)
	b.Declare("work", bt.TTL(0), bt.DeadLetterTo("failed"), atLeastOnce)
	bodies := bt.Numbered("m", 3000)
	b.PublishConfirmed("work", bodies[:2500]...)

	deleteQueue(t, b, "failed")
	b.PublishConfirmed("work", bodies[2500:2750]...)
	b.Declare("failed")
	b.PublishConfirmed("work", bodies[2750:]...)
	wantInOrder(t, b, "failed", bodies...)
	wantForwarding(t, b, "work", 0)

	policy := func(key string) {
		setPolicy(t, b, "typo", wire.Table{{Name: "dead-letter-exchange", Value: wire.String("")}, {Name: "dead-letter-routing-key", Value: wire.String(key)}})
	}
	b.Declare("typo", bt.TTL(0), atLeastOnce)
	policy("fialed")
	b.PublishConfirmed("typo", "held")
	wantForwarding(t, b, "typo", 1)
	policy("failed")
	wantInOrder(t, b, "failed", "held")
}

func TestDeadLettersOfADeletedQueueWaitADayForARoute(t *testing.T) {
	b := bt.Start(t)
	for _, queue := range []string{"found", "lost"} {
		b.Declare("to-"+queue, bt.TTL(0), bt.DeadLetterTo(queue), atLeastOnce)
		b.PublishConfirmed("to-"+queue, "job")
		deleteQueue(t, b, "to-"+queue)
	}
	b.Clock.Advance(23 * time.Hour)
	b.Declare("found")
	wantInOrder(t, b, "found", "job")
	b.Clock.Advance(time.Hour)
	wantLog(t, b, `msg="Dead letters dropped" count=1 vhost=/ from=to-lost`)
}

// The target expires in the very entry in which the messages do, before the topology knows.
func TestADeadLetterToAQueueThatHasJustGoneIsHeldOrCounted(t *testing.T) {
	b := bt.Start(t)
	b.Declare("failed", bt.Argument("x-expires", 60_000))
	b.Declare("counting", bt.TTL(time.Minute), bt.DeadLetterTo("failed"))
	b.Declare("holding", bt.TTL(time.Minute), bt.DeadLetterTo("failed"), atLeastOnce)
	b.PublishConfirmed("counting", "dropped")
	b.PublishConfirmed("holding", "held")

	b.Clock.Advance(time.Minute)

	wantLog(t, b, `msg="Dead letters dropped" count=1 vhost=/ from=counting`)
	b.Declare("failed")
	wantInOrder(t, b, "failed", "held")
}

func TestAFullTargetOfADelayedExchangeHoldsUpNoOther(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		ch := b.Channel()
		bt.Must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
		b.Declare("full", kind, bt.MaxLength(100), rejectWhenFull)
		b.Declare("free", kind)
		bindAll(t, b, "later", "full", "free")
		bodies := bt.Numbered("m", 3000)
		for _, body := range bodies {
			bt.Must(t, ch.Publish("later", "", false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: 2, Headers: amqp.Table{"x-delay": 1000}}))
		}
		bt.Must(t, ch.Close())
		b.PublishConfirmed("free", "first")
		if !b.Publish("later", "", amqp.Publishing{Body: []byte("last"), DeliveryMode: 2, Headers: amqp.Table{"x-delay": 1000}}) {
			t.Fatal("the last message was nacked")
		}
		bodies = append(bodies, "last")

		b.Clock.Advance(time.Second)
		wantInOrder(t, b, "free", append([]string{"first"}, bodies...)...)
		b.Restart()

		wantInOrder(t, b, "full", bodies...)
		b.WantEmpty("free")
	})
}

func TestATargetThatIsAwayOrUnroutableHoldsUpNoOtherThroughAFailover(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		b, leader := c.Nodes[0], c.Nodes[1]
		stalled := c.Nodes[2]
		stalled.Declare("slow", bt.Classic())
		b.Declare("free", bt.Classic())
		bindAll(t, b, "amq.direct", "slow", "free")
		leader.Declare("work", bt.LedHere(), bt.TTL(0), bt.Argument("x-dead-letter-exchange", "amq.direct"), atLeastOnce)
		bt.Must(t, b.Channel().QueueBind("work", "#", "amq.topic", false, nil))
		bodies := bt.Numbered("m", 1500)
		resume := stalled.Disk.Stall()
		ch := b.Channel()
		for _, key := range []string{"slow", "unbound", "free"} {
			for _, body := range bodies {
				bt.Must(t, ch.Publish("amq.topic", key, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: 2}))
			}
		}

		wantInOrder(t, b, "free", bodies...)
		resume()
		wantInOrder(t, b, "slow", bodies...)
		wantForwarding(t, b, "work", 1500)
		leader.Kill()
		b.Declare("unbound", bt.Classic())
		bindAll(t, b, "amq.direct", "unbound")

		wantInOrder(t, b, "unbound", bodies...)
		b.WantEmpty("slow")
		b.WantEmpty("free")
	})
}

func TestAtLeastOnceHoldsADeadLetterThatCouldOnlyCircle(t *testing.T) {
	b := bt.Start(t)
	b.Declare("loop", bt.TTL(0), bt.Argument("x-dead-letter-exchange", "amq.fanout"), bt.Argument("x-dead-letter-strategy", "at-least-once"))
	b.Declare("audit")
	bindAll(t, b, "amq.fanout", "loop")
	b.PublishConfirmed("loop", "job")
	b.Restart()
	wantForwarding(t, b, "loop", 1)

	bindAll(t, b, "amq.fanout", "audit")

	wantInOrder(t, b, "audit", "job")
}

func TestAHeldDeadLetterKeepsTheStrategyThatItDiedUnder(t *testing.T) {
	b := bt.Start(t)
	b.Declare("full", bt.MaxLength(1), rejectWhenFull)
	for _, target := range []string{"full", "missing"} {
		b.Declare("to-"+target, bt.TTL(0), bt.DeadLetterTo(target), bt.Argument("x-dead-letter-strategy", "at-least-once"))
		b.PublishConfirmed("to-"+target, "a", "b", "c")
		setPolicy(t, b, "to-"+target, wire.Table{{Name: "max-length", Value: wire.Int64(1_000_000)}})
		b.PublishConfirmed("to-"+target, "at most once")
	}
	wantLog(t, b, "from=to-missing")
	b.Restart()
	b.Declare("missing")

	w := newWorker(t, b)
	for _, body := range []string{"a", "b", "c"} {
		bt.Must(t, w.want("full", body).Ack(false))
		bt.Must(t, w.want("missing", body).Ack(false))
	}
}

// startFanOut has ten dead letters wait for each of the full queues, and reach the queue "free".
func startFanOut(t *testing.T, full ...string) (*bt.Node, []string) {
	b, bodies := bt.Start(t), bt.Numbered("m", 10)
	b.Declare("free")
	for _, queue := range full {
		b.Declare(queue, bt.MaxLength(0), rejectWhenFull)
	}
	bindAll(t, b, "amq.fanout", append(full, "free")...)
	b.Declare("work", bt.TTL(0), bt.Argument("x-dead-letter-exchange", "amq.fanout"), atLeastOnce)
	b.PublishConfirmed("work", bodies...)
	wantInOrder(t, b, "free", bodies...)
	wantForwarding(t, b, "work", int64(10*len(full)))
	return b, bodies
}

func TestATargetThatIsDeclaredAnewGetsItsDeadLettersAndNoOtherGetsThemTwice(t *testing.T) {
	b, bodies := startFanOut(t, "first", "second")
	deleteQueue(t, b, "first")
	deleteQueue(t, b, "second")
	b.PublishConfirmed("work", "meanwhile")
	wantInOrder(t, b, "free", "meanwhile")

	b.Clock.Advance(59 * time.Minute)
	b.Declare("second")
	wantInOrder(t, b, "second", bodies...)
	b.Clock.Advance(time.Minute)

	wantLog(t, b, `reason="queue 'first' was deleted"`)
	wantForwarding(t, b, "work", 0)
	b.WantEmpty("free")
	b.WantEmpty("second")
}

func TestARestoreGivesWaitingDeadLettersToTheirOwnTargetsOnly(t *testing.T) {
	b, bodies := startFanOut(t, "first", "second")
	var file bytes.Buffer
	write, err := b.Admin().Backup(t.Context())
	bt.Must(t, err)
	bt.Must(t, write(&file))
	restored := bt.Start(t)
	_, err = restored.Admin().Restore(t.Context(), &file)
	bt.Must(t, err)

	for _, queue := range []string{"first", "second"} {
		deleteQueue(t, restored, queue)
		restored.Declare(queue)
		wantInOrder(t, restored, queue, bodies...)
	}
	wantForwarding(t, restored, "work", 0)
	for _, queue := range []string{"free", "first", "second"} {
		restored.WantEmpty(queue)
	}
}

func TestDeadLettersOfADeletedVirtualHostStayOutOfItsNamesake(t *testing.T) {
	b := bt.Start(t)
	b.Declare("work", bt.TTL(0), bt.DeadLetterTo("failed"), atLeastOnce)
	b.PublishConfirmed("work", "private")
	definitions, err := b.Admin().Export("")
	bt.Must(t, err)

	bt.Must(t, b.Admin().DeleteVHost(t.Context(), "/"))
	_, err = b.Admin().Import(t.Context(), "", bytes.ReplaceAll(definitions, []byte(`"work"`), []byte(`"failed"`)), false)
	bt.Must(t, err)

	wantLog(t, b, `from=work reason="exchange '' does not exist"`)
}
