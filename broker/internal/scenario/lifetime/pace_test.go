package lifetime_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	bt "github.com/warrenmq/warren/test/brokertest"
)

// paceInterval is how often a node measures a busy consumer's pace.
const paceInterval = 50 * time.Millisecond

// sprint has a consumer ack at a pace that makes its node read ahead for it, and fails
// unless that happens. The queue began with total messages, and *acked are gone.
func sprint(t *testing.T, b *bt.Node, queue string, total, prefetch int, acked *int, next func() amqp.Delivery) {
	t.Helper()
	const stretch = 100
	for range stretch {
		bt.Must(t, next().Ack(false))
		*acked++
	}
	held := func() int { return total - *acked - b.Depth(queue) }
	bt.Eventually(t, "the acks are committed", func() bool { return held() >= prefetch })
	b.Clock.Advance(paceInterval)
	bt.Eventually(t, "the queue has sent more than the prefetch", func() bool { return held() > prefetch+stretch/2 })
}

// A consumer this fast is sent messages ahead of its prefetch, as far as its node.
// Nothing of that may show, whatever it does next.
func TestFastConsumerAtPrefetchOneSeesStrictOrderAndKeepsNothingBack(t *testing.T) {
	const total = 600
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
		speedUp := func() { sprint(t, b, "jobs", total, 1, &done, func() amqp.Delivery { return next(false) }) }

		speedUp()
		bt.Must(t, next(false).Nack(false, true))
		bt.Must(t, next(true).Ack(false))
		done++

		speedUp()
		stuck := next(false)
		bt.Eventually(t, "what was read ahead is back", func() bool {
			b.Clock.Advance(paceInterval)
			return b.Depth("jobs") == total-done-1
		})
		bt.Must(t, stuck.Ack(false))
		done++

		speedUp()
		next(false)
		bt.Must(t, ch.Cancel("fast", false))
		for _, d := range b.WantMessages("jobs", bodies[done+1:]...) {
			if d.Redelivered {
				t.Fatalf("%s is flagged", d.Body)
			}
		}
	})
}

func TestAfterAPurgeOrAPauseAFastConsumerGetsOnlyWhatItHolds(t *testing.T) {
	const prefetch, total = 10, 400
	onBothTypes(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		for _, how := range []string{"purge", "pause"} {
			b.Declare(how, kind)
			b.PublishConfirmed(how, bt.Numbered("job", total)...)
			ch := b.Channel()
			bt.Must(t, ch.Qos(prefetch, 0, false))
			deliveries, err := ch.Consume(how, "fast", false, false, false, false, nil)
			bt.Must(t, err)
			acked := 0
			sprint(t, b, how, total, prefetch, &acked, func() amqp.Delivery { return bt.Receive(t, deliveries) })

			if how == "purge" {
				purged, err := ch.QueuePurge(how, false)
				if bt.Must(t, err); purged != total-acked-prefetch {
					t.Fatalf("%d were purged after %d acks", purged, acked)
				}
			} else {
				_, err = ch.QueueDeclarePassive(how, true, false, false, false, nil)
				bt.Must(t, err)
				bt.Must(t, b.Admin().PauseQueue(t.Context(), admin.Actor{User: "guest"}, admin.Ref{VHost: "/", Name: how}, true))
			}

			for range prefetch {
				bt.Must(t, bt.Receive(t, deliveries).Ack(false))
			}
			bt.Must(t, ch.Cancel("fast", false))
			if d, more := <-deliveries; more {
				t.Fatalf("%s came after the %s", d.Body, how)
			}
		}
	})
}
