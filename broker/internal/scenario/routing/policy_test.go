package routing_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestPolicyTrimsAnIdleQueueAtOnceAndStopsWhenCleared(t *testing.T) {
	r := start(t, "orders.classic", "orders.quorum", "dead")
	for _, name := range r.queues[:2] {
		r.PublishConfirmed(name, "old", "new")
	}
	r.define(`{"policies": [
		{"name": "loose", "pattern": "^orders", "definition": {"max-length": 100}},
		{"name": "tight", "pattern": "^(?!dead)", "priority": 1,
		 "definition": {"max-length": 1, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"}}]}`)
	// Nothing has touched the two queues since the policy was set.
	r.WantMessages("dead", "old", "old")
	brokertest.Must(t, r.Admin().ClearPolicy(t.Context(), "/", "tight", false))
	for _, name := range r.queues[:2] {
		r.PublishConfirmed(name, "newer")
		r.WantMessages(name, "new", "newer")
	}
}

func TestOperatorPolicyCapsArgumentsAcrossARestart(t *testing.T) {
	r := start(t)
	r.define(`{"parameters": [{"component": "operator_policy", "name": "cap", "value": {"pattern": "", "definition": {"max-length": 2}}}]}`)
	r.Declare("q", brokertest.MaxLength(100))
	r.restart()
	r.PublishConfirmed("q", "1", "2", "3")
	r.WantMessages("q", "2", "3")
}

func TestExpiresPolicyDeletesAQueueThatWasNeverUsed(t *testing.T) {
	r := start(t, "unused.classic", "unused.quorum")
	r.define(`{"policies": [{"name": "p", "pattern": "unused", "definition": {"expires": 60000}}]}`)
	for _, name := range r.queues {
		brokertest.Eventually(t, name+" expires", func() bool {
			r.Clock.Advance(time.Minute)
			// Unlike a passive declare, binding is not a use.
			return r.Channel().QueueBind(name, "", "amq.fanout", false, nil) != nil
		})
	}
}

func TestPolicyTurnsDeduplicationOnForALiveQueue(t *testing.T) {
	r := start(t, "classic", "quorum")
	r.define(`{"policies": [{"name": "p", "pattern": "", "definition": {"deduplication-window": 60000}}]}`)
	for _, name := range r.queues {
		r.wantRoute("", name, amqp.Table{"x-deduplication-header": "id"}, name)
		r.wantRoute("", name, amqp.Table{"x-deduplication-header": "id"})
	}
}

func TestPolicyGivesAnAlternateExchangeUnlessAnArgumentDoes(t *testing.T) {
	r := start(t, "spare")
	r.bind("amq.fanout", "", "spare", nil)
	r.exchange("x.own", "direct", amqp.Table{"alternate-exchange": "elsewhere"})
	r.exchange("x.before", "direct", nil)
	r.wantRoute("x.before", "k", nil)
	r.define(`{"policies": [{"name": "p", "pattern": "^x", "apply-to": "exchanges", "definition": {"alternate-exchange": "amq.fanout"}}]}`)
	r.exchange("x.after", "direct", nil)
	r.wantRoute("x.before", "k", nil, "spare")
	r.wantRoute("x.after", "k", nil, "spare")
	r.wantRoute("x.own", "k", nil)
}

func TestDefaultQueueTypeAppliesOnlyWhereItCan(t *testing.T) {
	b := brokertest.Start(t, brokertest.With(func(s *settings.Settings) { s.Protocol.DefaultQueueType = "quorum" }))
	ch := b.Channel()
	brokertest.Must(t, errorOf(ch.QueueDeclare("durable", true, false, false, false, nil)))
	brokertest.Must(t, errorOf(ch.QueueDeclare("", true, false, false, false, nil)))
	brokertest.Must(t, errorOf(ch.QueueDeclare("transient", false, false, false, false, nil)))
	brokertest.Must(t, errorOf(ch.QueueDeclare("transient", false, false, false, false, amqp.Table{"x-queue-type": "classic"})))
	wantRefusal(t, b.TryDeclare("durable", brokertest.Classic()), 406, "received 'classic' but current is 'quorum'")
}
