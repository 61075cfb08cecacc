package mgmt_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestAQueueShowsHowManyDeduplicationKeysItHolds(t *testing.T) {
	a := start(t)
	a.Declare("plain")
	a.Declare("q", brokertest.Argument("x-deduplication-window", 60_000))
	ch := a.Channel()
	for _, id := range []string{"a", "b", "a", "c"} {
		brokertest.Must(t, ch.Publish("", "q", false, false, amqp.Publishing{MessageId: id}))
	}
	a.await("queues/%2F/q", "deduplication_keys", "3")
	a = a.restarted(t)

	a.await("queues/%2F/q", "deduplication_keys", "3")
	a.scrape("/metrics").hasLines("warren_queue_deduplication_keys 3")
	a.get("queues?sort=deduplication_keys&sort_reverse=true").has("0.name", `"q"`)
	a.Clock.Advance(time.Minute)
	a.await("queues/%2F/q", "deduplication_keys", "0")
}
