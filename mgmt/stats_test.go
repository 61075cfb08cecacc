package mgmt_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestCountsAreExactAtOnceAndRatesFollowTheClock(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.get("queues/%2F/q").has("messages", "0", "oldest_message_age_ms", "0", "drain_time_ms", "0")
	a.get("channels")
	a.PublishConfirmed("q", brokertest.Numbered("m", 10)...)
	a.get("queues/%2F/q").has("messages", "10", "messages_ready", "10", "message_stats.publish", "10")
	a.tick()
	a.get("queues/%2F/q").has("message_stats.publish_details.rate", "2", "oldest_message_age_ms", "5000", "drain_time_ms", "null")
	a.get("overview").has("queue_totals.messages", "10", "message_stats.publish_details.rate", "2", "message_stats.confirm", "10")
	a.get("exchanges/%2F/amq.default").has("message_stats.publish_in", "10", "message_stats.publish_out_details.rate", "2")
	a.get("vhosts/%2F").has("messages_ready_details.rate", "2", "message_stats.publish", "10")
	a.get("channels?sort=message_stats.publish&sort_reverse=true").has("0.message_stats.publish_details.rate", "2")

	a.want(200, "POST queues/%2F/q/get", `{"count":2,"ackmode":"ack_requeue_false","encoding":"auto"}`)
	a.tick()
	a.get("queues/%2F/q").has("message_stats.publish_details.rate", "0", "messages_details.rate", "-0.4", "drain_time_ms", "20000", "oldest_message_age_ms", "10000")
	a.tick()
	const history = "?lengths_age=60&lengths_incr=5&msg_rates_age=10&msg_rates_incr=5"
	a.get("queues/%2F/q"+history).has(
		"messages_details.rate", "0", "messages_details.samples.*.sample", "[8,8,10,0]", "messages_details.avg", "6.5",
		"messages_details.samples.3.timestamp", "1893456000000", "message_stats.ack_details.samples.*.sample", "[2,2,0]", "message_stats.ack_details.avg_rate", "0.2")
	a.get("overview"+history).has("queue_totals.messages_details.samples.*.sample", "[8,8,10,0]")

	a.want(204, "DELETE queues/%2F/q")
	a.get("overview").has("queue_totals.messages", "0")
}

func TestPublishesAndGetsOverHTTPAreCounted(t *testing.T) {
	a := start(t)
	for _, queue := range []string{"a", "b"} {
		a.Declare(queue)
		brokertest.Must(t, a.Channel().QueueBind(queue, "k", "amq.direct", false, nil))
	}
	for _, key := range []string{"k", "k", "unbound"} {
		a.want(200, "POST exchanges/%2F/amq.direct/publish", publishing(key, "m"))
	}
	a.want(200, "POST queues/%2F/a/get", `{"count":2,"ackmode":"ack_requeue_false","encoding":"auto"}`)

	a.get("exchanges/%2F/amq.direct").has("message_stats.publish_in", "3", "message_stats.publish_out", "4")
	for _, path := range []string{"overview", "vhosts/%2F"} {
		a.get(path).has("message_stats.publish", "3", "message_stats.return_unroutable", "1", "message_stats.get", "2", "message_stats.ack", "2")
	}
}

func TestABacklogFoundAtARestartIsNoRate(t *testing.T) {
	a := start(t)
	a.Declare("quorum")
	a.Declare("classic", brokertest.Classic())
	a.PublishConfirmed("quorum", "a", "b")
	a.tick()
	a.PublishConfirmed("classic", "c")
	brokertest.Must(t, a.server.Close())
	a.Kill()
	a.Restart()
	a = serve(t, a.Node)
	a.get("queues/%2F/quorum").has("messages", "2") // At once: never 0 while the log is replayed.
	a.tick()
	a.get("queues?sort=oldest_message_age_ms").has("*.messages", "[1,2]", "*.message_stats.publish_details.rate", "[0,0]", "*.oldest_message_age_ms", "[5000,10000]")
}

func TestAQueueShowsWhereEachSettingComesFrom(t *testing.T) {
	a := start(t)
	a.Declare("q", brokertest.MaxLength(5), brokertest.Argument("x-message-ttl", int64(9000)))
	a.want(201, "PUT policies/%2F/p", `{"pattern":"q","definition":{"max-length":10,"dead-letter-exchange":"dlx"}}`)
	a.want(201, "PUT operator-policies/%2F/o", `{"pattern":"q","definition":{"message-ttl":100}}`)
	sources := map[any]any{}
	r := a.get("queues/%2F/q").has("policy", `"p"`, "operator_policy", `"o"`, "delivery_limit", "20",
		"effective_policy_definition", `{"dead-letter-exchange":"dlx","max-length":10,"message-ttl":100}`)
	for _, setting := range r.json().(map[string]any)["effective_settings"].([]any) {
		sources[setting.(map[string]any)["key"]] = setting.(map[string]any)["source"]
	}
	equal(t, sources, map[any]any{
		"max-length": "argument", "dead-letter-exchange": "policy", "message-ttl": "operator_policy", "delivery-limit": "default", "consumer-timeout": "default",
	})
	a.want(204, "PUT policies/%2F/p", `{"pattern":"q","definition":{"delivery-limit":-1}}`)
	a.get("queues/%2F/q").has("delivery_limit", `"unlimited"`)
}

func TestOneClientsOddTextBreaksNoListing(t *testing.T) {
	a := start(t)
	conn := must(amqp.DialConfig(a.URL(), amqp.Config{Properties: amqp.Table{"n": []byte{255}, "connection_name": 7}}))(t)
	a.Declare(`"} 9\`)
	a.get("connections").says(`"n":"\ufffd"`)
	a.scrape("/metrics/per-object").hasLines(`rabbitmq_queue_messages{queue="\"} 9\\",vhost="/"} 0`)
	brokertest.Must(t, conn.Close())
}
