package routing_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestBuiltInExchangesRouteOneCopyAndSurvivePowerLoss(t *testing.T) {
	r := start(t, "a", "b", "c")
	r.bind("amq.direct", "k", "a", nil)
	r.bind("amq.direct", "k", "a", amqp.Table{"second": true})
	r.bind("amq.fanout", "x", "b", nil)
	r.bind("amq.fanout", "y", "c", nil)
	r.bind("amq.topic", "order.*", "a", nil)
	r.bind("amq.topic", "#.paid", "a", nil)
	r.bind("amq.topic", "#", "b", nil)
	r.bind("amq.match", "", "a", amqp.Table{"size": int8(1), "colour": "red"})
	r.bind("amq.match", "", "b", amqp.Table{"x-match": "any", "size": int64(1), "colour": "red"})
	for range 2 {
		r.wantRoute("", "c", nil, "c")
		r.wantRoute("amq.direct", "k", nil, "a")
		r.wantRoute("amq.direct", "K", nil)
		r.wantRoute("amq.fanout", "z", nil, "b", "c")
		r.wantRoute("amq.topic", "order.paid", nil, "a", "b")
		r.wantRoute("amq.topic", "", nil, "b")
		r.wantRoute("amq.match", "", amqp.Table{"size": int32(1)}, "b")
		r.wantRoute("amq.match", "", amqp.Table{"size": int32(1), "colour": "red"}, "a", "b")
		r.wantRoute("amq.match", "", nil)
		r.restart()
	}
}

func TestRepeatedPublishFollowsEachChangeOfBindings(t *testing.T) {
	r := start(t, "a", "b")
	r.wantRoute("amq.direct", "k", nil)
	r.bind("amq.direct", "k", "a", nil)
	r.wantRoute("amq.direct", "k", nil, "a")
	r.bind("amq.direct", "k", "b", nil)
	r.wantRoute("amq.direct", "k", nil, "a", "b")
	brokertest.Must(t, r.ch.QueueUnbind("a", "k", "amq.direct", nil))
	r.wantRoute("amq.direct", "k", nil, "b")
	brokertest.Must(t, errorOf(r.ch.QueueDelete("b", false, false, false)))
	r.Declare("b")
	r.wantRoute("amq.direct", "k", nil)
}

func TestWideFanoutOverManyPathsGivesEachQueueOneCopy(t *testing.T) {
	queues := brokertest.Numbered("q", 40)
	r := start(t, queues...)
	r.link("amq.fanout", "", "amq.topic")
	r.link("amq.topic", "#", "amq.fanout")
	for _, name := range queues {
		r.bind("amq.fanout", "", name, nil)
		r.bind("amq.topic", "*", name, nil)
	}
	r.wantRoute("amq.fanout", "one", nil, queues...)
	r.wantRoute("", "q-7", nil, "q-7")
	r.wantRoute("amq.topic", "two", nil, queues...)
}

func TestAlternateExchangeTakesWhatItsOwnExchangeDidNotMatch(t *testing.T) {
	r := start(t, "direct", "spare")
	r.exchange("front", "direct", amqp.Table{"alternate-exchange": "middle"})
	r.wantRoute("front", "k", nil)
	r.exchange("middle", "direct", amqp.Table{"alternate-exchange": "back"})
	brokertest.Must(t, r.ch.ExchangeDeclare("back", "direct", true, false, true, false, amqp.Table{"alternate-exchange": "front"}))
	r.wantRoute("front", "k", nil)
	r.bind("back", "k", "spare", nil)
	r.Publish("front", "k", amqp.Publishing{})
	if d := r.Get("spare"); d.Exchange != "front" || d.RoutingKey != "k" {
		t.Fatalf("delivered as from %q with key %q", d.Exchange, d.RoutingKey)
	}

	r.link("amq.fanout", "", "front")
	r.bind("amq.fanout", "", "direct", nil)
	r.wantRoute("amq.fanout", "k", nil, "direct", "spare")
	r.link("front", "k", "amq.topic")
	r.wantRoute("front", "k", nil)

	r.exchange("named", "direct", amqp.Table{"alternate-exchange": ""})
	r.wantRoute("named", "spare", nil, "spare")
}

func TestCopyHeadersAddKeysAndBCCIsHidden(t *testing.T) {
	r := start(t, "a", "b", "c")
	copies := amqp.Table{"CC": []any{"b", int32(5), "a"}, "BCC": []any{"c"}}
	r.wantRoute("", "a", nil, "a")
	r.wantRoute("", "a", copies, "a", "b", "c")
	r.wantRoute("", "a", amqp.Table{"cc": []any{"b"}, "ACCEPT": "CC"}, "a")
	r.wantRoute("", "a", nil, "a")
	r.Publish("", "a", amqp.Publishing{Headers: copies})
	if d := r.Get("c"); d.Headers["CC"] == nil || d.Headers["BCC"] != nil || d.RoutingKey != "a" {
		t.Fatalf("delivered with key %q and headers %v", d.RoutingKey, d.Headers)
	}
}

func TestRefusedPublishesCloseTheChannel(t *testing.T) {
	r := start(t)
	for _, c := range []struct {
		exchange string
		headers  amqp.Table
		code     int
		text     string
	}{
		{"nowhere", nil, 404, "no exchange 'nowhere' in vhost '/'"},
		{"amq.rabbitmq.trace", nil, 403, "cannot publish to internal exchange 'amq.rabbitmq.trace' in vhost '/'"},
		{"", amqp.Table{"CC": "a"}, 406, `invalid message: {unacceptable_type_in_header,"CC",longstr}`},
	} {
		ch := r.Channel()
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		brokertest.Must(t, ch.Publish(c.exchange, "k", false, false, amqp.Publishing{Headers: c.headers}))
		wantRefusal(t, brokertest.Receive(t, closed), c.code, c.text)
	}
}

func TestAutoDeleteExchangesGoWithTheirLastBindingInCascade(t *testing.T) {
	r := start(t, "q")
	for _, name := range []string{"outer", "inner", "never-bound"} {
		brokertest.Must(t, r.ch.ExchangeDeclare(name, "fanout", true, true, false, false, nil))
	}
	r.link("outer", "", "inner")
	r.bind("inner", "1", "q", nil)
	r.bind("inner", "2", "q", nil)
	brokertest.Must(t, r.ch.QueueUnbind("q", "1", "inner", nil))
	brokertest.Must(t, r.ch.QueueUnbind("q", "1", "never-bound", nil))
	wantRefusal(t, r.Channel().ExchangeDelete("inner", true, false), 406, "exchange 'inner' in vhost '/' in use")
	brokertest.Must(t, errorOf(r.ch.QueueDelete("q", false, false, false)))
	r.wantExchange("inner", false)
	r.wantExchange("outer", false)
	r.wantExchange("never-bound", true)
}

func TestHashExchangesKeepEachValueWithOneQueueAcrossARestart(t *testing.T) {
	r := start(t, "a", "b")
	r.exchange("key", "x-consistent-hash", nil)
	r.exchange("header", "x-consistent-hash", amqp.Table{"hash-header": "customer"})
	r.exchange("property", "x-consistent-hash", amqp.Table{"hash-property": "message_id"})
	r.exchange("modulus", "x-modulus-hash", nil)
	send := map[string]func(string) []string{
		"key":     func(v string) []string { return r.reached("key", v, amqp.Publishing{}) },
		"modulus": func(v string) []string { return r.reached("modulus", v, amqp.Publishing{}) },
		"header": func(v string) []string {
			return r.reached("header", "k", amqp.Publishing{Headers: amqp.Table{"customer": v}})
		},
		"property": func(v string) []string { return r.reached("property", "k", amqp.Publishing{MessageId: v}) },
	}
	const values = 10
	spread := func(name string) (queues []string) {
		for i := range values {
			queues = append(queues, send[name](fmt.Sprint(i))...)
		}
		return queues
	}
	before := map[string][]string{}
	for name := range send {
		r.bind(name, "1", "a", nil)
		r.bind(name, "1", "b", nil)
		before[name] = spread(name)
	}
	r.restart()
	for name, was := range before {
		if is := spread(name); !slices.Equal(is, was) || len(is) != values || !slices.Contains(is, "a") || !slices.Contains(is, "b") {
			t.Errorf("%s sent the values to %v, then to %v", name, was, is)
		}
	}
}

func TestLocalRandomSpreadsOverClassicQueuesOnly(t *testing.T) {
	r := start(t, "a", "quorum", "b")
	r.exchange("random", "x-local-random", nil)
	for _, name := range r.queues {
		r.bind("random", "", name, nil)
	}
	const count = 60
	for range count {
		r.Publish("random", "k", amqp.Publishing{})
	}
	if a, b := r.Depth("a"), r.Depth("b"); a == 0 || b == 0 || a+b != count {
		t.Fatalf("the classic queues got %d and %d of %d", a, b, count)
	}
}

func TestDelayedMessageIsRoutedByTheBindingsOfItsDueTime(t *testing.T) {
	r := start(t, "early", "late")
	r.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	r.bind("later", "a.*", "early", nil)
	r.wantRoute("later", "a.b", nil, "early")
	for _, delay := range []any{int32(60_000), "60000", 60_000.0} {
		r.wantRoute("later", "a.b", amqp.Table{"x-delay": delay})
	}
	r.wantRoute("later", "a.b", amqp.Table{"x-delay": int32(-1)}, "early")
	brokertest.Must(t, r.ch.QueueUnbind("early", "a.*", "later", nil))
	r.bind("later", "#", "late", nil)
	r.restart()
	r.WantEmpty("late")
	r.Clock.Advance(time.Minute)
	r.WantDepth("late", 3)
	r.WantEmpty("early")
}
