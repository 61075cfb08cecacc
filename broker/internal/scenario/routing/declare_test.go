package routing_test

import (
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestBadQueueArgumentIsNamedAndCreatesNothing(t *testing.T) {
	r := start(t)
	for _, c := range []struct {
		queueType, argument string
		value               any
	}{
		{"classic", "x-queue-type", "fast"},
		{"classic", "x-queue-type", int32(1)},
		{"classic", "x-message-ttl", int32(-1)},
		{"classic", "x-message-ttl", "5"},
		{"quorum", "x-message-ttl", int64(315360000001)},
		{"quorum", "x-expires", int32(0)},
		{"classic", "x-max-length", 5.0},
		{"classic", "x-overflow", "spill"},
		{"classic", "x-dead-letter-exchange", int32(1)},
		{"classic", "x-dead-letter-routing-key", "without-exchange"},
		{"classic", "x-dead-letter-strategy", "at-least-once"},
		{"quorum", "x-dead-letter-strategy", "twice"},
		{"classic", "x-single-active-consumer", "true"},
		{"classic", "x-max-priority", int32(256)},
		{"quorum", "x-max-priority", int32(5)},
		{"classic", "x-delivery-limit", int32(5)},
		{"quorum", "x-quorum-initial-group-size", int32(0)},
		{"quorum", "x-queue-mode", "lazy"},
		{"quorum", "x-queue-leader-locator", "nearest"},
		{"classic", "x-consumer-timeout", int32(5000)},
		{"classic", "x-delayed-retry-type", "all"},
		{"quorum", "x-delayed-retry-backoff", "cubic"},
		{"quorum", "x-deduplication-window", int32(-1)},
		{"classic", "x-message-groups", "yes"},
		{"quorum", "x-priority-aging", int32(0)},
		{"quorum", "x-max-age", "7D"},
		{"stream", "x-max-age", "7d"},
		{"stream", "x-max-length", int32(5)},
		{"stream", "x-message-groups", true},
		{"stream", "x-stream-filter-size-bytes", int32(15)},
		{"stream", "x-stream-compaction-key", ""},
	} {
		err := r.TryDeclare("q", brokertest.Argument("x-queue-type", c.queueType), brokertest.Argument(c.argument, c.value))
		wantRefusal(t, err, 406, "arg '"+c.argument+"'")
		wantRefusal(t, errorOf(r.Channel().QueueDeclarePassive("q", false, false, false, false, nil)), 404, "no queue 'q' in vhost '/'")
	}
	r.Declare("lenient", brokertest.Argument("x-delivery-limit", "many"), brokertest.Argument("x-delayed-retry-type", "sometimes"),
		brokertest.Argument("x-stream-filter-size-bytes", int32(1)), brokertest.Argument("x-mine", 1.5))
}

func TestRefusalsUseRabbitMQsCodesAndTexts(t *testing.T) {
	r := start(t)
	ttl, quorum := amqp.Table{"x-message-ttl": int32(5)}, amqp.Table{"x-queue-type": "quorum"}
	queue := func(name string, durable, autoDelete, exclusive bool, arguments amqp.Table) error {
		return errorOf(r.Channel().QueueDeclare(name, durable, autoDelete, exclusive, false, arguments))
	}
	exchange := func(name, kind string, internal bool, arguments amqp.Table) error {
		return r.Channel().ExchangeDeclare(name, kind, true, false, internal, false, arguments)
	}
	bind := func(exchange, key, queue string, arguments amqp.Table) error {
		return r.Channel().QueueBind(queue, key, exchange, false, arguments)
	}
	for _, allowed := range []error{
		queue("plain", true, false, false, nil),
		queue("pla\r\nin", true, false, false, amqp.Table{"x-queue-type": "classic", "x-mine": 1, "x-delivery-limit": 1}),
		queue("ttl", true, false, false, ttl),
		queue("ttl", true, false, false, amqp.Table{"x-message-ttl": int8(5)}),
		queue("quorum", true, false, false, quorum),
		exchange("amq.topic", "topic", false, nil),
		exchange("hash", "x-consistent-hash", false, nil),
		exchange("random", "x-local-random", false, nil),
		r.ch.ExchangeDelete("none", false, false),
		r.ch.QueueUnbind("none", "", "none", nil),
		errorOf(r.ch.QueueDelete("none", true, true, false)),
	} {
		brokertest.Must(t, allowed)
	}
	for _, c := range []struct {
		err  error
		code int
		text string
	}{
		{queue("plain", false, false, false, nil), 406, "inequivalent arg 'durable' for queue 'plain' in vhost '/': received 'false' but current is 'true'"},
		{queue("plain", true, true, false, nil), 406, "inequivalent arg 'auto_delete'"},
		{queue("plain", true, false, false, ttl), 406, "received the value '5' of type 'signedint' but current is none"},
		{queue("ttl", true, false, false, nil), 406, "received none but current is the value '5' of type 'signedint'"},
		{queue("ttl", true, false, false, amqp.Table{"x-message-ttl": 6}), 406, "received '6' but current is '5'"},
		{queue("quorum", true, false, false, nil), 406, "inequivalent arg 'x-queue-type'"},
		{queue("plain", true, false, true, nil), 405, "cannot obtain exclusive access to locked queue 'plain' in vhost '/'"},
		{queue("amq.x", true, false, false, nil), 403, "queue name 'amq.x' contains reserved prefix 'amq.*'"},
		{queue("q", false, false, false, quorum), 406, "invalid property 'non-durable' for queue 'q'"},
		{queue("q", true, true, false, quorum), 406, "invalid property 'auto-delete'"},
		{queue("q", true, false, true, quorum), 406, "invalid property 'exclusive-owner'"},
		{queue("", true, false, false, quorum), 406, "Cannot declare a server-named queue for type"},
		{exchange("amq.x", "direct", false, nil), 403, "exchange name 'amq.x' contains reserved prefix 'amq.*'"},
		{exchange("", "direct", false, nil), 403, "operation not permitted on the default exchange"},
		{exchange("x", "odd", false, nil), 406, "unknown exchange type 'odd'"},
		{exchange("amq.topic", "direct", false, nil), 406, "inequivalent arg 'type' for exchange 'amq.topic' in vhost '/': received 'direct' but current is 'topic'"},
		{exchange("amq.topic", "topic", true, nil), 406, "inequivalent arg 'internal'"},
		{exchange("amq.topic", "topic", false, amqp.Table{"alternate-exchange": "x"}), 406, "inequivalent arg 'alternate-exchange'"},
		{exchange("x", "direct", false, amqp.Table{"alternate-exchange": int32(1)}), 406, "invalid type 'signedint' for arg 'alternate-exchange' in exchange 'x'"},
		{exchange("x", "x-delayed-message", false, nil), 406, "'x-delayed-type' must be an existing exchange type"},
		{exchange("x", "x-consistent-hash", false, amqp.Table{"hash-header": "h", "hash-property": "timestamp"}), 406, "mutually exclusive"},
		{r.Channel().ExchangeDelete("amq.direct", false, false), 403, "deletion of system exchange 'amq.direct' in vhost '/' not allowed"},
		{bind("", "k", "plain", nil), 403, "operation not permitted on the default exchange"},
		{bind("none", "k", "none", nil), 404, "no exchange 'none' in vhost '/'"},
		{bind("amq.direct", "k", "none", nil), 404, "no queue 'none' in vhost '/'"},
		{bind("amq.match", "", "plain", amqp.Table{"x-match": "most"}), 406, "Invalid x-match field value"},
		{bind("hash", "one", "plain", nil), 406, "The binding key must be an integer"},
		{bind("hash", "0", "plain", nil), 406, "The binding key must be greater than 0"},
		{bind("random", "k", "plain", nil), 406, "Non empty binding 'k' key not permitted"},
	} {
		wantRefusal(t, c.err, c.code, c.text)
	}
	wantRefusal(t, errorOf(r.Channel().QueueDelete("quorum", false, true, false)), 540, "cannot delete queue 'quorum' in vhost '/'. queue.delete operations with if-empty")
}

func TestDeleteHonoursItsConditionsAndCountsReadyMessages(t *testing.T) {
	r := start(t, "classic", "quorum")
	r.PublishConfirmed("classic", "1", "2")
	r.PublishConfirmed("quorum", "1", "2", "3")
	wantRefusal(t, errorOf(r.Channel().QueueDelete("classic", false, true, false)), 406, "queue 'classic' in vhost '/' not empty")
	brokertest.Must(t, r.ch.Qos(1, 0, false))
	deliveries, err := r.ch.Consume("classic", "", false, false, false, false, nil)
	brokertest.Must(t, err)
	brokertest.Receive(t, deliveries)
	wantRefusal(t, errorOf(r.Channel().QueueDelete("classic", true, false, false)), 406, "queue 'classic' in vhost '/' in use")
	r.PublishConfirmed("classic", "3")
	for name, want := range map[string]int{"classic": 2, "quorum": 3} {
		if got, err := r.Channel().QueueDelete(name, false, false, false); got != want || err != nil {
			t.Fatalf("deleting %s gave %d, %v; want %d", name, got, err, want)
		}
		r.Declare(name)
		r.WantEmpty(name)
	}
}

func TestExclusiveQueueBelongsToItsConnectionAndGoesWithIt(t *testing.T) {
	r := start(t)
	owner := r.Dial()
	ch, err := owner.Channel()
	brokertest.Must(t, err)
	q, err := ch.QueueDeclare("", true, false, true, false, nil)
	brokertest.Must(t, err)
	if !regexp.MustCompile(`^amq\.gen-[\w-]{22}$`).MatchString(q.Name) {
		t.Fatalf("named %q", q.Name)
	}
	r.PublishConfirmed(q.Name, "anyone may publish")
	passive := func() error { return errorOf(r.Channel().QueueDeclarePassive(q.Name, false, false, false, false, nil)) }
	for _, err := range []error{
		passive(),
		r.Channel().QueueBind(q.Name, "", "amq.fanout", false, nil),
		errorOf(r.Channel().QueuePurge(q.Name, false)),
		errorOf(r.Channel().QueueDelete(q.Name, false, false, false)),
		errorOf(r.Channel().Consume(q.Name, "", true, false, false, false, nil)),
	} {
		wantRefusal(t, err, amqp.ResourceLocked, "cannot obtain exclusive access")
	}
	if q, err = ch.QueueDeclarePassive(q.Name, false, false, false, false, nil); err != nil || q.Messages != 1 {
		t.Fatalf("the owner sees %+v, %v", q, err)
	}
	brokertest.Must(t, owner.Close())
	wantRefusal(t, passive(), amqp.NotFound, "NOT_FOUND - no ")
}

func TestOnlyDurableThingsSurviveARestart(t *testing.T) {
	r := start(t, "durable")
	brokertest.Must(t, errorOf(r.ch.QueueDeclare("transient", false, false, false, false, nil)))
	brokertest.Must(t, errorOf(r.ch.QueueDeclare("exclusive", true, false, true, false, nil)))
	brokertest.Must(t, r.ch.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
	r.exchange("durable", "fanout", nil)
	r.restart()
	for _, name := range []string{"transient", "exclusive"} {
		wantRefusal(t, errorOf(r.Channel().QueueDeclarePassive(name, false, false, false, false, nil)), amqp.NotFound, "NOT_FOUND - no ")
	}
	r.WantEmpty("durable")
	r.wantExchange("transient", false)
	r.wantExchange("durable", true)
}
