package mgmt_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// startWithQueues returns a broker with many quorum queues that each hold a message.
func startWithQueues(t testing.TB, count int) *api {
	a := start(t)
	var queues, bindings []string
	for i := range count {
		queues = append(queues, fmt.Sprintf(`{"name":"tenant-%d.orders","arguments":{"x-queue-type":"quorum"}}`, i))
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.direct","destination":"tenant-%d.orders","destination_type":"queue","routing_key":"%d"}`, i, i/1000))
	}
	a.want(204, "POST definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	for key := range (count + 999) / 1000 {
		if !a.Publish("amq.direct", fmt.Sprint(key), amqp.Publishing{Body: []byte("m")}) {
			t.Fatal("a publish was refused")
		}
	}
	return a
}

func TestAListLongerThanOnePieceIsWhole(t *testing.T) {
	const count = 2500
	a := startWithQueues(t, count)
	a.get("queues?columns=messages").has("*.messages", "["+strings.Repeat("1,", count-1)+"1]")
}

func BenchmarkPageOf100000Queues(b *testing.B) {
	a := startWithQueues(b, 100_000)
	for name, query := range map[string]string{
		"by name":  "page=500",
		"by depth": "page=1&sort=messages&sort_reverse=true",
		"by rate":  "page=1&sort=message_stats.publish_details.rate&sort_reverse=true",
		"by age":   "page=1&sort=oldest_message_age_ms&sort_reverse=true",
		"filtered": "page=1&name=T-99",
		"regex":    "page=1&use_regex=true&name=-9.*5%5C.orders%24",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				// An idle shard would be answered from what was read before.
				b.StopTimer()
				a.PublishConfirmed("tenant-7.orders", brokertest.Numbered("m", 1)...)
				b.StartTimer()
				a.get("queues?" + query)
			}
		})
	}
}
