package protocol_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

// The consumers' windows together are many times what their connection may have on its way.
func TestConsumersThatTakeTurnsGetAWindowAtATime(t *testing.T) {
	const consumers, each = 12, 150
	var pool *budget.Pool
	b := start(t, smallBudget, func(s *settings.Settings) { pool = s.Budget.Pool(budget.Deliveries) })
	queues, bodies := brokertest.Numbered("q", consumers), padded("m", each, 4<<10)
	for _, queue := range queues {
		b.Declare(queue, brokertest.Classic())
		b.PublishConfirmed(queue, bodies...)
	}
	ch := b.Channel()
	var all []<-chan amqp.Delivery
	pool.Add(pool.Limit()) // So that they all start together.
	for _, queue := range queues {
		deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
		brokertest.Must(t, err)
		all = append(all, deliveries)
	}
	pool.Release(pool.Limit())

	for _, deliveries := range all {
		for i, want := range bodies {
			if d := brokertest.Receive(t, deliveries); string(d.Body) != want || d.Redelivered {
				t.Fatalf("delivery %d is %.10q, redelivered %v", i, d.Body, d.Redelivered)
			}
		}
	}
	sent := b.Admin().Metrics().QueueTotals.Delivered
	if sent < consumers*each || sent > 6*consumers*each {
		t.Fatalf("the queues sent %d messages for %d that reached the client", sent, consumers*each)
	}
	wantReleased(t, b, budget.Deliveries)
}

func TestSpooledTransactionCanGoRoundManyQueues(t *testing.T) {
	const rounds = 50
	b := start(t, smallBudget)
	queues := brokertest.Numbered("q", 70)
	for _, queue := range queues {
		b.Declare(queue, brokertest.Classic())
	}
	ch, bodies := b.Channel(), brokertest.Numbered("m", rounds)
	brokertest.Must(t, ch.Tx())
	for _, body := range bodies {
		for _, queue := range queues {
			brokertest.Must(t, ch.Publish("", queue, false, false, amqp.Publishing{Body: []byte(queue + body)}))
		}
	}

	brokertest.Must(t, ch.TxCommit())

	for _, queue := range queues {
		b.WantDepth(queue, rounds)
	}
	equal(t, "first of the last queue", string(b.Get("q-69").Body), "q-69m-0")
	wantReleased(t, b, budget.Unfinished)
}

func TestReaderGivesBackTheRoomForAMessageThatRetentionHasRemoved(t *testing.T) {
	var pool *budget.Pool
	b := start(t, smallBudget, func(s *settings.Settings) { pool = s.Budget.Pool(budget.Deliveries) })
	b.Declare("events", brokertest.Stream(), brokertest.Argument("x-max-age", "1h"), brokertest.Argument("x-stream-max-segment-size-bytes", 1000))
	publish := func(value string) {
		b.Publish("", "events", amqp.Publishing{Headers: amqp.Table{"x-stream-filter-value": value}, Body: []byte(strings.Repeat("x", 100<<10))})
	}
	publish("wanted")
	pool.Add(pool.Limit())
	ch := b.Channel()
	brokertest.Must(t, ch.Qos(10, 0, false))
	_, err := ch.Consume("events", "", false, false, false, false, amqp.Table{"x-stream-offset": "first", "x-stream-filter": "wanted"})
	brokertest.Must(t, err)
	brokertest.Eventually(t, "the reader is slowed", func() bool { return resources(t, b).SlowedConnections == 1 })
	b.Clock.Advance(2 * time.Hour)
	publish("other")
	b.WantDepth("events", 1)

	pool.Release(pool.Limit())

	brokertest.Eventually(t, "the reader has gone on", func() bool { return strings.Contains(b.Log(), "Retention overtook") })
	wantReleased(t, b, budget.Deliveries)
}
