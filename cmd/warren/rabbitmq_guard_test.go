//go:build unix && rabbitmq

package main

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
)

const rescuePrefix = "warren-migrate."

// ours lists what runs have left at the source.
func (tr *trial) ours(kinds ...string) (names []string) {
	for _, kind := range kinds {
		names = append(names, tr.names(kind)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, rescuePrefix) || name == rescuePrefix+"lock" })
}

func (tr *trial) wantNothingLeftOver() {
	tr.t.Helper()
	if left := tr.ours("queues", "policies", "operator-policies"); len(left) > 0 {
		tr.t.Fatalf("the source is left with %q", left)
	}
}

func (tr *trial) policyOf(queue string) string {
	var q struct{ Policy string }
	brokertest.Must(tr.t, tr.api.Do(tr.t.Context(), http.MethodGet, "queues/"+tr.vhost+"/"+queue+"?disable_stats=true", nil, &q))
	return q.Policy
}

// killWithOneRescued leaves "first" in the rescue queue of q, which it returns, and "second" in q.
func (tr *trial) killWithOneRescued() (rescue string) {
	tr.declare("q", "quorum", amqp.Table{"x-delivery-limit": 0})
	tr.publish(tr.conn, "q", "first", "second")
	tr.signalled(1, os.Kill)
	rescue = tr.ours("queues")[0]
	tr.wantDepth(rescue, 1)
	return rescue
}

func aDeadLetterExchangeThatCouldDropAMessageIsRefused(tr *trial) {
	ch := tr.channel(tr.conn)
	tr.declare("dead", "classic", nil)
	tr.declare("retry", "classic", amqp.Table{"x-message-ttl": 5000})
	tr.put("policies/"+tr.vhost+"/alternate", `{"pattern":"^backed$","definition":{"alternate-exchange":"amq.fanout"}}`)
	brokertest.Must(tr.t, ch.ExchangeDeclare("backed", "direct", true, false, false, false, nil))
	for _, x := range []string{"amq.fanout", "amq.direct", "amq.topic"} {
		brokertest.Must(tr.t, ch.QueueBind("dead", "paid.*", x, false, nil))
	}
	// Each name is a dead-letter exchange, and after a colon a routing key.
	refused := []string{"missing", ":missing", ":retry", ":", "amq.direct", "amq.topic:other", "amq.headers"}
	moved := []string{":dead", "amq.fanout", "amq.direct:paid.*", "amq.topic:paid.late", "backed"}
	for _, name := range slices.Concat(refused, moved) {
		x, key, _ := strings.Cut(name, ":")
		arguments := amqp.Table{"x-delivery-limit": 0, "x-dead-letter-exchange": x}
		if key != "" {
			arguments["x-dead-letter-routing-key"] = key
		}
		tr.declare("to "+name, "quorum", arguments)
		tr.publish(tr.conn, "to "+name, name)
	}
	tr.migrate(passAll, "--messages --dry-run", 0, "would not be moved")
	tr.fails("7 queues failed", `exchange "amq.topic" does not route the key "other"`)
	for _, name := range refused {
		tr.wantDepth("to "+name, 1)
	}
	for _, name := range moved {
		tr.wantInWarren("to "+name, []string{name})
	}
	tr.migrate(passAll, "--messages --unguarded", 0, "In all, 7 messages")
}

func runsWithoutRoomDeadLetterNothing(tr *trial) {
	tr.declare("dead", "classic", nil)
	tr.declare("q", "quorum", amqp.Table{"x-delivery-limit": 0, "x-max-length-bytes": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	tr.publish(tr.conn, "q", strings.Repeat("x", 60), "a", "b")
	tr.migrate(passAll, "", 0)
	tr.publish(tr.dial(tr.warrenAddress("amqp")), "q", strings.Repeat("y", 60))
	tr.fails("it has 62 bytes", "3 ready")
	tr.wantDepth("dead", 0)
}

func anOperatorPolicyDoesNotEmptyTheRescueQueue(tr *trial) {
	tr.put("operator-policies/"+tr.vhost+"/brief", `{"pattern":".*","apply-to":"classic_queues","definition":{"message-ttl":0}}`)
	tr.killWithOneRescued()
	tr.succeeds()
	tr.wantInWarren("q", []string{"first", "second"})
	tr.wantNothingLeftOver()
	if copied := tr.to.Admin().Policies(admin.Within(tr.vhost), true); len(copied) != 2 {
		tr.t.Fatalf("Warren has the operator policies %+v", copied)
	}
}

func aLimitThatIsLiftedAfterAKillCostsNoMessage(tr *trial) {
	tr.put("policies/"+tr.vhost+"/mine", `{"pattern":"^q$","definition":{"max-length":2}}`)
	rescue := tr.killWithOneRescued()
	tr.put("policies/"+tr.vhost+"/mine", `{"pattern":"^q$","definition":{"max-length":100}}`)
	tr.publish(tr.conn, "q", "third", "fourth")
	tr.wantDepth(rescue, 2)
	tr.migrate(passAll, "--dry-run", 0, "hides changes to its queue's own policy")
	tr.fails("policies have changed", "1 in its rescue queue")
	if policy := tr.policyOf("q"); policy != "mine" {
		tr.t.Fatalf("the queue has the policy %q", policy)
	}
	if d, _, err := tr.channel(tr.conn).Get(rescue, true); err != nil || string(d.Body) != "second" {
		tr.t.Fatalf("the rescue queue has %q: %v", d.Body, err)
	}
	tr.succeeds()
	tr.wantInWarren("q", []string{"first", "third", "fourth"})
	tr.wantNothingLeftOver()
}

func aPolicyThatIsAddedAfterAKillWins(tr *trial) {
	tr.killWithOneRescued()
	tr.put("policies/"+tr.vhost+"/mine", `{"pattern":".*","priority":-1,"definition":{"message-ttl":3600000}}`)
	if policy := tr.policyOf("q"); policy != "mine" {
		tr.t.Fatalf("the queue has the policy %q", policy)
	}
	tr.succeeds()
	tr.wantInWarren("q", []string{"first", "second"})
	tr.wantNothingLeftOver()
}

func theRescuePolicyGoesAlthoughAConsumerHoldsMessages(tr *trial) {
	tr.killWithOneRescued()
	_, _, err := tr.channel(tr.conn).Get("q", false)
	brokertest.Must(tr.t, err)
	tr.fails("1 held by consumers")
	tr.wantNothingLeftOver()
}

func theRescuePolicyGoesAlthoughItsQueueWasDeleted(tr *trial) {
	rescue := tr.killWithOneRescued()
	_, err := tr.channel(tr.conn).QueueDelete(rescue, false, false, false)
	brokertest.Must(tr.t, err)
	tr.succeeds("Moved 1 messages")
	tr.wantNothingLeftOver()
}

func aSecondRunLeavesTheFirstAlone(tr *trial) {
	tr.declare("q", "quorum", amqp.Table{"x-delivery-limit": 0})
	bodies := brokertest.Numbered("m", 20)
	tr.publish(tr.conn, "q", bodies...)
	var out []byte
	second := tr.command(passAll, "--messages")
	runSecond := sync.OnceFunc(func() { out, _ = second.CombinedOutput() }) // Its output says how it ended.
	tr.migrate(func(r *http.Request, _ bool) error {
		if carriesMessages(r) {
			runSecond()
		}
		return nil
	}, "--messages", 0, "Moved 20 messages")
	runSecond()
	wantText(tr.t, string(out), "another run is at work")
	tr.wantInWarren("q", bodies)
	tr.wantNothingLeftOver()
}
