package mgmt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// deliveriesAllowed is what the default delivery limit comes to.
const deliveriesAllowed = 21

// poison rejects the queue's first message until the default limit is past.
func (a *api) poison(t *testing.T, queue string) {
	t.Helper()
	ch := a.Channel()
	for range deliveriesAllowed {
		brokertest.Must(t, hold(t, ch, queue).Reject(true))
	}
	must(ch.QueueDeclarePassive(queue, true, false, false, false, nil))(t) // Its answer follows the last reject's commit.
	brokertest.Must(t, ch.Close())
}

func (a *api) wantParked(queue string, want ...string) {
	a.t.Helper()
	a.await("queues/%2F/"+queue, "messages_parked", fmt.Sprint(len(want)))
	if got, _ := a.browseAll(queue, "state=parked&limit=1000"); strings.Join(got, " ") != strings.Join(want, " ") {
		a.t.Fatalf("%s has parked %.200q, want %.200q", queue, got, want)
	}
}

func TestAMessagePastTheDefaultLimitIsParkedUntilAnOperatorDecides(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.Declare("aside")
	a.PublishConfirmed("q", "redriven", "deleted", "moved", "purged", "healthy")
	for range 4 {
		a.poison(t, "q")
	}
	a = a.restarted(t)

	a.wantParked("q", "redriven", "deleted", "moved", "purged")
	a.get("queues/%2F/q").has("messages", "1", "messages_ready", "1", "message_stats.drop", "0")
	a.get("queues/%2F/q/messages?state=parked").has("items.0.state", `"parked"`, "items.0.parked_reason", `"delivery_limit"`)
	a.scrape("/metrics").hasLines("warren_queue_messages_parked 4", "rabbitmq_queue_messages 1")
	a.get("queues?sort=messages_parked&sort_reverse=true").has("0.name", `"q"`)
	a.restoredCopy(t).wantParked("q", "redriven", "deleted", "moved", "purged")

	a.want(204, "DELETE queues/%2F/q/messages/"+a.idOf("q", "deleted"))
	a.want(200, "POST queues/%2F/q/move", fmt.Sprintf(`{"destination":"aside","ids":[%q]}`, a.idOf("q", "moved"))).has("moved", "1")
	a.want(200, "POST queues/%2F/q/redrive", `{"state":"parked","count":1}`).has("total", "1", "moved", "1")
	a.want(400, "POST queues/%2F/q/redrive", `{"state":"unacked"}`)
	again := a.WantMessages("q", "healthy", "redriven")[1]
	if !again.Redelivered || again.Headers["x-delivery-count"] != nil {
		t.Fatalf("the redriven message came as %+v", again)
	}
	a.wantBodies("aside", "moved")
	a.want(200, "POST queues/%2F/q/move", `{"destination":"aside"}`).has("total", "0")
	a.wantParked("q", "purged")
	equal(t, must(a.Channel().QueuePurge("q", false))(t), 1)
	a.wantParked("q")
}

func TestAParkedMessageExpiresByItsOwnTTLOrItsQueues(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.Publish("", "q", amqp.Publishing{Body: []byte("brief"), Expiration: "60000"})
	a.PublishConfirmed("q", "lasting")
	a.Clock.Advance(30 * time.Second)
	a.poison(t, "q")
	a.poison(t, "q")
	a.wantParked("q", "brief", "lasting")

	a.Clock.Advance(30 * time.Second)
	a.wantParked("q", "lasting")
	a.Declare("dead")
	a.want(201, "PUT policies/%2F/ttl", `{"pattern":"^q$","definition":{"message-ttl":90000,"dead-letter-exchange":"","dead-letter-routing-key":"dead"}}`)
	a.Clock.Advance(30 * time.Second)
	equal(t, a.Get("dead").Headers["x-first-death-reason"], any("expired"))
	a.wantParked("q")
}

func TestALimitThatItsOwnerGaveDropsAndTheDefaultNeverDoes(t *testing.T) {
	a := start(t)
	a.Declare("given", brokertest.Argument("x-delivery-limit", 20))
	a.Declare("dead")
	a.Declare("routed", brokertest.DeadLetterTo("dead"))
	a.Declare("misrouted", brokertest.DeadLetterTo("absent"))
	for _, queue := range []string{"given", "routed", "misrouted"} {
		a.PublishConfirmed(queue, "poison")
		a.poison(t, queue)
	}
	a.get("queues/%2F/given").has("messages", "0", "messages_parked", "0", "message_stats.drop", "1")
	a.WantMessages("dead", "poison")
	a.wantParked("routed")
	a.wantParked("misrouted", "poison")
	a.want(200, "POST queues/%2F/misrouted/redrive").has("moved", "1")
	equal(t, a.WantMessages("misrouted", "poison")[0].RoutingKey, "misrouted")
}

func TestParkedMessagesOutliveTheirLeader(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("q")
		leader := c.Leader("q")
		a := serve(t, c.Others(leader)[0])
		a.PublishConfirmed("q", "poison")
		a.poison(t, "q")
		leader.Kill()
		a.wantParked("q", "poison")
		a.want(200, "POST queues/%2F/q/redrive").has("moved", "1")
		a.WantMessages("q", "poison")
	})
}

func joinGroup(t *testing.T, a *api, group string, prefetch int) (*amqp.Channel, <-chan amqp.Delivery) {
	t.Helper()
	ch := a.Channel()
	brokertest.Must(t, ch.Qos(prefetch, 0, false))
	return ch, must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": group, "x-stream-offset": "first"}))(t)
}

func TestAStreamGroupParksWhatAFailingMemberHeld(t *testing.T) {
	a := start(t)
	a.Declare("log", brokertest.Stream())
	bodies := brokertest.Numbered("m", 50)
	a.PublishConfirmed("log", bodies...)
	for range deliveriesAllowed {
		ch, deliveries := joinGroup(t, a, "billing", 50)
		for range bodies {
			brokertest.Receive(t, deliveries)
		}
		brokertest.Must(t, ch.Close())
	}
	a.PublishConfirmed("log", "later")

	a = a.restoredCopy(t)
	const group = "queues/%2F/log/groups/billing"
	a.get("queues/%2F/log/groups").has("0.messages_parked", "50", "0.lag", "1")
	a.scrape("/metrics").says(`warren_stream_group_parked_messages{group="billing",queue="log",vhost="/"} 50`)
	a.wantParked("log", bodies...)
	a.get("queues/%2F/log/messages?state=parked&group=audit").has("items", "[]")
	a.get("queues/%2F/log/messages?offset=49").has("items.*.state", `["parked","ready"]`)

	a.want(404, "POST queues/%2F/log/groups/audit/parked/redrive")
	a.want(400, "DELETE "+group+"/parked?offset=")
	a.want(200, "DELETE "+group+"/parked?offset=7").has("count", "1")
	a.want(200, "POST "+group+"/parked/redrive").has("count", "49")
	_, deliveries := joinGroup(t, a, "billing", 100)
	for _, want := range append(append(bodies[:7:7], bodies[8:]...), "later") {
		if d := brokertest.Receive(t, deliveries); string(d.Body) != want || d.Redelivered != (want != "later") {
			t.Fatalf("got %s (redelivered=%v), want %s", d.Body, d.Redelivered, want)
		}
	}
	a.wantParked("log")
}

func TestANackCountsAsAFailureByPolicyOrByTheNodesSetting(t *testing.T) {
	for _, byDefault := range []bool{false, true} {
		a := start(t, brokertest.With(func(s *settings.Settings) { s.NackCountsAsFailure = byDefault }))
		a.want(400, "PUT policies/%2F/bad", `{"pattern":"x","definition":{"nack-counts-as-failure":"yes"}}`).says("boolean")
		a.want(201, "PUT operator-policies/%2F/on", `{"pattern":"^on$","definition":{"nack-counts-as-failure":true}}`)
		a.want(201, "PUT policies/%2F/off", `{"pattern":"^off$","definition":{"nack-counts-as-failure":false}}`)
		for queue, counts := range map[string]bool{"on": true, "off": false, "unset": byDefault} {
			a.Declare(queue)
			a.PublishConfirmed(queue, "job")
			ch := a.Channel()
			for range deliveriesAllowed {
				brokertest.Must(t, hold(t, ch, queue).Nack(false, true))
			}
			if _, found, err := ch.Get(queue, false); found == counts || err != nil {
				t.Fatalf("%s, with the node's setting %v: found=%v, %v", queue, byDefault, found, err)
			} else if counts {
				a.wantParked(queue, "job")
			}
		}
	}
}

func TestAForwardedMessageThatCanNeverFitIsParkedAndTheRestKeepTheirOrder(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("dead", kind, brokertest.Argument("x-overflow", "reject-publish"))
		a.want(201, "PUT policies/%2F/small", `{"pattern":"^dead$","definition":{"max-length-bytes":10}}`)
		a.Declare("work", brokertest.DeadLetterTo("dead"), brokertest.TTL(0), brokertest.Argument("x-dead-letter-strategy", "at-least-once"))
		a.PublishConfirmed("work", "never-fits-at-all", "1-eight.", "2-eight.", "3", "4-eight.", "5")

		for _, want := range []string{"1-eight.", "2-eight.", "3", "4-eight.", "5"} {
			equal(t, string(a.Get("dead").Body), want)
		}
		a = a.restarted(t)
		a.get("queues/%2F/dead/messages?state=parked").has("items.*.payload", `["never-fits-at-all"]`, "items.0.parked_reason", `"too_large"`)
		a.want(200, "POST queues/%2F/dead/redrive", `{"state":"parked"}`).has("moved", "0").says("larger than the whole max-length-bytes")
		a.want(204, "DELETE policies/%2F/small")
		a.want(200, "POST queues/%2F/dead/redrive", `{"state":"parked"}`).has("moved", "1")
		a.wantParked("dead")
	})
}

func TestADeadLetterWhoseHeadersOutgrowAFrameIsParked(t *testing.T) {
	const frameMax = 8192
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("dead", kind)
		a.Declare("work", kind, brokertest.DeadLetterTo("dead"), brokertest.TTL(0))
		ch := must(must(amqp.DialConfig(a.URL(), amqp.Config{FrameSize: frameMax}))(t).Channel())(t)
		for _, body := range []string{"wide", "first", "wide", "second"} {
			msg := amqp.Publishing{Body: []byte(body)}
			if body == "wide" {
				msg.Headers = amqp.Table{"trace": strings.Repeat("x", frameMax-100)}
			}
			brokertest.Must(t, ch.Publish("", "work", false, false, msg))
		}
		a.WantDepth("dead", 4)

		equal(t, string(hold(t, ch, "dead").Body), "first")
		brokertest.Must(t, ch.Qos(1, 0, false))
		equal(t, string(brokertest.Receive(t, must(ch.Consume("dead", "", false, false, false, false, nil))(t)).Body), "second")
		a.wantParked("dead", "wide", "wide")
		a.get("queues/%2F/dead/messages?state=parked").has("items.0.parked_reason", `"headers_too_large"`)
		brokertest.Must(t, ch.Close())
		a.want(200, "POST queues/%2F/dead/redrive", `{"state":"parked"}`).has("moved", "2")
		a.WantMessages("dead", "first", "second", "wide", "wide")
	})
}

func TestAMixedClusterRefusesWhatWouldLoseMessagesAndParksOnceUpgraded(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, upgrade := brokertest.StartMixedCluster(t)
		a := serve(t, c.Nodes[0])
		a.Declare("dead", brokertest.MaxLength(2), brokertest.Argument("x-overflow", "reject-publish"))
		a.Declare("work", brokertest.TTL(0), brokertest.DeadLetterTo("dead"),
			brokertest.Argument("x-dead-letter-strategy", "at-least-once"), brokertest.Argument("x-overflow", "reject-publish"))
		a.Declare("evicting", brokertest.MaxLength(1))
		a.Declare("q")
		a.PublishConfirmed("work", "a", "b", "c", "d", "e")
		a.WantDepth("dead", 2)
		a.Publish("", "evicting", amqp.Publishing{Body: []byte("own")})

		a.want(400, "PUT policies/%2F/p", `{"pattern":"x","definition":{"nack-counts-as-failure":true}}`).says("feature level 2").says("n2")
		a.want(200, "POST queues/%2F/dead/move", `{"destination":"evicting"}`).has("moved", "0").says("feature level 2").says("n2")
		a.want(200, "POST queues/%2F/dead/move", `{"destination":"q"}`).has("moved", "2")
		a.WantDepth("dead", 2)

		upgrade()
		for _, want := range []string{"c", "d", "e"} {
			equal(t, string(a.Get("dead").Body), want)
		}
		a.poison(t, "q")
		a.wantParked("q", "a")
		a.wantBodies("evicting", "own")
	})
}
