package lifetime_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/internal/brokertest"
)

// A consumer this fast is sent messages ahead of its prefetch, as far as its node.
// Nothing of that may show, whatever it does next.
func TestFastConsumerAtPrefetchOneSeesStrictOrderAndKeepsNothingBack(t *testing.T) {
	const total, stretch = 4000, 1000
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("jobs", kind)
		bodies := bt.Numbered("job", total)
		b.PublishConfirmed("jobs", bodies...)
		ch := b.Channel()
		bt.Must(t, ch.Qos(1, 0, false))
		deliveries, err := ch.Consume("jobs", "fast", false, false, false, false, nil)
		bt.Must(t, err)
		done := 0
		next := func(redelivered bool) amqp.Delivery {
			t.Helper()
			d := bt.Receive(t, deliveries)
			if string(d.Body) != bodies[done] || d.Redelivered != redelivered {
				t.Fatalf("got %s (redelivered=%v), want %s", d.Body, d.Redelivered, bodies[done])
			}
			return d
		}
		sprint := func() {
			for range stretch {
				bt.Must(t, next(false).Ack(false))
				done++
			}
		}

		sprint()
		bt.Must(t, next(false).Nack(false, true))
		bt.Must(t, next(true).Ack(false))
		done++

		sprint()
		stuck := next(false)
		b.WantDepth("jobs", total-done-1)
		bt.Must(t, stuck.Ack(false))
		done++

		sprint()
		next(false)
		bt.Must(t, ch.Cancel("fast", false))
		for _, d := range b.WantMessages("jobs", bodies[done+1:]...) {
			if d.Redelivered {
				t.Fatalf("%s is flagged", d.Body)
			}
		}
	})
}
