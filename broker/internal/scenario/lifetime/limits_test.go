package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
)

func TestDropHeadDeadLettersTheOldestAndCountsOnlyReadyMessages(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("dropped", kind)
		b.Declare("recent", kind, bt.MaxLength(2), bt.DeadLetterTo("dropped"))
		b.PublishConfirmed("recent", "held")
		newWorker(t, b).want("recent", "held")

		b.PublishConfirmed("recent", "a", "b", "c", "d")

		wantHeader(t, b.WantMessages("dropped", "a", "b")[0], "x-first-death-reason", "maxlen")
		b.WantMessages("recent", "c", "d")
	})
}

func TestOneOversizedMessageEmptiesAQueueLimitedInBytes(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("small", kind, bt.Argument("x-max-length-bytes", int32(8)))
		b.PublishConfirmed("small", "1234", "5678")
		b.WantDepth("small", 2)

		b.PublishConfirmed("small", "123456789")

		b.WantEmpty("small")
	})
}

func TestRejectPublishNacksExactlyWhatDoesNotFit(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("full", kind, bt.Argument("x-max-length-bytes", int32(6)), bt.Argument("x-overflow", "reject-publish"))
		ch := b.Channel()
		bt.Must(t, ch.Confirm(false))
		confirms := ch.NotifyPublish(make(chan amqp.Confirmation, 5))

		for _, body := range []string{"aa", "too long", "bb", "ccc", "dd"} {
			bt.Must(t, ch.Publish("", "full", false, false, amqp.Publishing{Body: []byte(body)}))
		}

		for _, want := range []bool{true, false, true, false, true} {
			if got := bt.Receive(t, confirms); got.Ack != want {
				t.Fatalf("got %+v, want ack=%v", got, want)
			}
		}
		b.WantMessages("full", "aa", "bb", "dd")
	})
}

func TestRejectPublishDLXNacksAndDeadLettersTheNewMessage(t *testing.T) {
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("refused")
		b.Declare("full", kind, bt.MaxLength(1), bt.Argument("x-overflow", "reject-publish-dlx"), bt.DeadLetterTo("refused"))
		b.PublishConfirmed("full", "first")

		if b.Publish("", "full", amqp.Publishing{Body: []byte("second")}) {
			t.Fatal("the second message was acked")
		}

		b.WantMessages("refused", "second")
		b.WantMessages("full", "first")
	})
}

func TestClassicPrioritiesAreCappedAndARequeueKeepsItsLevel(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs", bt.Classic(), bt.Argument("x-max-priority", int32(5)))
	send(t, b, "jobs", "low", amqp.Publishing{})
	w := newWorker(t, b)
	held := w.want("jobs", "low")
	send(t, b, "jobs", "five", amqp.Publishing{Priority: 5})
	send(t, b, "jobs", "nine", amqp.Publishing{Priority: 9})
	send(t, b, "jobs", "later", amqp.Publishing{})
	bt.Must(t, held.Nack(false, true))
	bt.Must(t, w.Close())

	b.Restart()

	if d := b.WantMessages("jobs", "five", "nine", "low", "later")[1]; d.Priority != 9 {
		t.Fatalf("the priority became %d", d.Priority)
	}
}

func TestQuorumPrioritiesAreStrictWithFourAsTheDefault(t *testing.T) {
	b := bt.Start(t)
	b.Declare("jobs")
	for _, m := range []struct {
		body     string
		priority uint8
	}{{"three", 3}, {"none", 0}, {"five", 5}, {"31", 31}, {"200", 200}, {"thirty", 30}} {
		send(t, b, "jobs", m.body, amqp.Publishing{Priority: m.priority})
	}

	b.WantMessages("jobs", "31", "200", "thirty", "five", "none", "three")
}

func TestAgingRaisesAWaitingMessageOneLevelAnInterval(t *testing.T) {
	b := bt.Start(t)
	aging := bt.Argument("x-priority-aging", int32(1000))
	b.Declare("classic", aging, bt.Classic(), bt.Argument("x-max-priority", int32(9)))
	b.Declare("quorum", aging)
	for _, queue := range []string{"classic", "quorum"} {
		send(t, b, queue, "old one", amqp.Publishing{Priority: 1})
		b.Clock.Advance(3500 * time.Millisecond)
		send(t, b, queue, "new four", amqp.Publishing{Priority: 4})
		send(t, b, queue, "new five", amqp.Publishing{Priority: 5})

		b.WantMessages(queue, "new five", "old one", "new four")
	}
}
