//go:build unix && rabbitmq

package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
)

// One RabbitMQ serves all the trials, because it takes long to start.
func TestMigratingFromRabbitMQ(t *testing.T) {
	r := startRabbitMQ(t)
	trials := map[string]func(*trial){
		"AnAutoDeleteQueueOutlivesAnInterrupt":      anAutoDeleteQueueOutlivesAnInterrupt,
		"AnOversizedMessageMovesWithTheRest":        anOversizedMessageMovesWithTheRest,
		"ARunThatCannotStoreCostsTheSourceNothing":  aRunThatCannotStoreCostsTheSourceNothing,
		"KilledRunsDoNotUseUpADeliveryLimit":        killedRunsDoNotUseUpADeliveryLimit,
		"WhatDoesNotFitStays":                       whatDoesNotFitStays,
		"HeldMessagesAndPendingDeadLettersFailARun": heldMessagesAndPendingDeadLettersFailARun,
		"TheDefinitionsBringTheOlderNackRule":       theDefinitionsBringTheOlderNackRule,
		"AStreamKeepsItsBatchesTimesAndOffsets":     aStreamKeepsItsBatchesTimesAndOffsets,
		"FilteredReadersMissNothing":                filteredReadersMissNothing,
		"AGapOverAMQPIsAnError":                     aGapOverAMQPIsAnError,
		"ARecreatedStreamIsNoticed":                 aRecreatedStreamIsNoticed,
		"RetentionAtTheSourceIsReported":            retentionAtTheSourceIsReported,
		"ASuperStreamKeepsItsPartitionsAndBindings": aSuperStreamKeepsItsPartitionsAndBindings,

		"ADeadLetterExchangeThatCouldDropAMessageIsRefused": aDeadLetterExchangeThatCouldDropAMessageIsRefused,
		"RunsWithoutRoomDeadLetterNothing":                  runsWithoutRoomDeadLetterNothing,
		"AnOperatorPolicyDoesNotEmptyTheRescueQueue":        anOperatorPolicyDoesNotEmptyTheRescueQueue,
		"ALimitThatIsLiftedAfterAKillCostsNoMessage":        aLimitThatIsLiftedAfterAKillCostsNoMessage,
		"APolicyThatIsAddedAfterAKillWins":                  aPolicyThatIsAddedAfterAKillWins,
		"TheRescuePolicyGoesAlthoughAConsumerHoldsMessages": theRescuePolicyGoesAlthoughAConsumerHoldsMessages,
		"TheRescuePolicyGoesAlthoughItsQueueWasDeleted":     theRescuePolicyGoesAlthoughItsQueueWasDeleted,
		"ASecondRunLeavesTheFirstAlone":                     aSecondRunLeavesTheFirstAlone,
		"ASecondSegmentOverAMQPSaysWhatToDo":                aSecondSegmentOverAMQPSaysWhatToDo,
		"ARunOverTLSFindsTheTLSStreamPort":                  aRunOverTLSFindsTheTLSStreamPort,
	}
	addFaultTrials(trials)
	for name, run := range trials {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(r.newTrial(t))
		})
	}
}

// signalled runs a migration, and signals it when it sends its nth batch of messages. Warren
// gets that batch only after an interrupt.
func (tr *trial) signalled(nth int32, signal os.Signal) string {
	var batches atomic.Int32
	var cmd atomic.Pointer[exec.Cmd]
	cmd.Store(tr.command(func(r *http.Request, answered bool) error {
		if answered || !carriesMessages(r) || batches.Add(1) != nth {
			return nil
		}
		if err := cmd.Load().Process.Signal(signal); err != nil || signal == os.Interrupt {
			return err
		}
		return errors.New("killed")
	}, "--messages"))
	out, err := cmd.Load().CombinedOutput()
	if err == nil || batches.Load() < nth {
		tr.t.Fatalf("the run ended before its signal: %s", out)
	}
	return string(out)
}

func anAutoDeleteQueueOutlivesAnInterrupt(tr *trial) {
	_, err := tr.channel(tr.conn).QueueDeclare("q", true, true, false, false, nil)
	brokertest.Must(tr.t, err)
	bodies := brokertest.Numbered("m", 60_000)
	tr.publish(tr.conn, "q", bodies...)
	wantText(tr.t, tr.signalled(8, os.Interrupt), "interrupted")
	tr.wantDepth("q", len(bodies)-len(tr.to.browse(tr.vhost, "q")))
	tr.succeeds()
	tr.wantInWarren("q", bodies)
	tr.wantDepth("q", 0)
}

func anOversizedMessageMovesWithTheRest(tr *trial) {
	tr.declare("q", "quorum", amqp.Table{"x-delivery-limit": 2})
	small := brokertest.Numbered("m", 500)
	tr.publish(tr.conn, "q", append([]string{strings.Repeat("x", 30<<20)}, small...)...)
	tr.succeeds("Moved 501 messages")
	if got := tr.to.browse(tr.vhost, "q"); got[0].Size != 30<<20 || !slices.Equal(bodiesOf(got[1:]), small) {
		tr.t.Fatalf("Warren has %d messages, the first of %d bytes", len(got), got[0].Size)
	}
}

func aRunThatCannotStoreCostsTheSourceNothing(tr *trial) {
	tr.declare("q", "quorum", amqp.Table{"x-delivery-limit": 2})
	bodies := brokertest.Numbered("m", 500)
	tr.publish(tr.conn, "q", bodies...)
	for range 4 {
		tr.migrate(func(r *http.Request, _ bool) error {
			if strings.HasSuffix(r.URL.Path, "/import") {
				return errors.New("refused")
			}
			return nil
		}, "--messages", 1, "1 queues failed", "500 ready")
	}
	tr.succeeds()
	tr.wantInWarren("q", bodies)
	if slices.ContainsFunc(tr.to.browse(tr.vhost, "q"), func(m admin.Browsed) bool { return m.Redelivered }) {
		tr.t.Fatal("a failed run had taken a message")
	}
}

func killedRunsDoNotUseUpADeliveryLimit(tr *trial) {
	// The policy would empty the rescue queue, and has to stay in force on the queue itself.
	tr.put("policies/"+tr.vhost+"/others", `{"pattern":".*","definition":{"message-ttl":0}}`)
	tr.put("policies/"+tr.vhost+"/mine", `{"pattern":"^q\\.1$","priority":3,"definition":{"max-length":77}}`)
	tr.declare("q.1", "quorum", amqp.Table{"x-delivery-limit": 0})
	ch := tr.channel(tr.conn)
	brokertest.Must(tr.t, ch.QueueBind("q.1", "order.*", "amq.topic", false, nil))
	brokertest.Must(tr.t, ch.Publish("amq.topic", "order.paid", false, false, amqp.Publishing{Body: []byte("first"), Expiration: "900000"}))
	tr.wantDepth("q.1", 1)
	bodies := brokertest.Numbered("m", 50)
	tr.publish(tr.conn, "q.1", bodies...)
	tr.signalled(1, os.Kill)
	tr.wantDepth("q.1", 50)
	var during struct {
		Policy map[string]any `json:"effective_policy_definition"`
	}
	brokertest.Must(tr.t, tr.api.Do(tr.t.Context(), http.MethodGet, "queues/"+tr.vhost+"/q.1?disable_stats=true", nil, &during))
	if during.Policy["max-length"] != 77.0 {
		tr.t.Fatalf("the queue's policy is now %v", during.Policy)
	}
	for range 3 {
		tr.signalled(2, os.Kill)
	}
	tr.succeeds()
	wantAll(tr.t, tr.to.browse(tr.vhost, "q.1"), append(bodies, "first"))
	d, _, err := tr.channel(tr.dial(tr.warrenAddress("amqp"))).Get("q.1", true)
	if err != nil || d.Exchange != "amq.topic" || d.RoutingKey != "order.paid" || d.Expiration != "900000" || d.Headers["x-death"] != nil || !d.Redelivered {
		tr.t.Fatalf("the rescued message is %+v: %v", d, err)
	}
	if left := slices.Concat(tr.names("queues"), tr.names("policies")); len(left) != 3 || len(tr.to.Admin().Policies(admin.Within(tr.vhost), false)) != 2 {
		tr.t.Fatalf("the rescue queue has left something behind, in Warren or among %q", left)
	}
}

func whatDoesNotFitStays(tr *trial) {
	limits := map[string]amqp.Table{
		"drop-head":      {"x-max-length": 1000, "x-delivery-limit": 0},
		"reject-publish": {"x-max-length": 1000, "x-overflow": "reject-publish"},
	}
	ours, theirs := brokertest.Numbered("ours", 800), brokertest.Numbered("theirs", 800)
	for name, arguments := range limits {
		tr.declare(name, "quorum", arguments)
		tr.publish(tr.conn, name, theirs...)
	}
	tr.migrate(passAll, "", 0)
	warren := tr.dial(tr.warrenAddress("amqp"))
	for name := range limits {
		tr.publish(warren, name, ours...)
	}
	for range 2 {
		tr.fails("no room for more, 600 ready")
	}
	for name := range limits {
		tr.wantInWarren(name, slices.Concat(ours, theirs[:200]))
		if d, _, err := tr.channel(tr.conn).Get(name, true); err != nil || string(d.Body) != theirs[200] || d.Redelivered {
			tr.t.Fatalf("the source's next message is %+v: %v", d, err)
		}
	}
}

func heldMessagesAndPendingDeadLettersFailARun(tr *trial) {
	tr.declare("classic", "classic", nil)
	tr.declare("quorum", "quorum", nil)
	tr.declare("single", "quorum", amqp.Table{"x-single-active-consumer": true})
	tr.declare("dying", "quorum", amqp.Table{
		"x-dead-letter-exchange": "missing", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	})
	ch := tr.channel(tr.conn)
	brokertest.Must(tr.t, ch.Qos(1, 0, false))
	for _, name := range []string{"classic", "quorum", "single", "dying"} {
		tr.publish(tr.conn, name, "one", "two")
		deliveries, err := ch.Consume(name, name, false, name == "classic", false, false, nil)
		brokertest.Must(tr.t, err)
		if d := brokertest.Receive(tr.t, deliveries); name == "dying" {
			brokertest.Must(tr.t, errors.Join(ch.Cancel(name, false), d.Reject(false)))
		}
	}
	in := `" in vhost "` + tr.vhost + `": `
	tr.fails("classic"+in+"1 held by consumers", "quorum"+in+"1 held by consumers", "single"+in+"1 ready, 1 held", "dying"+in+"1 waiting to be dead-lettered")
	brokertest.Must(tr.t, ch.Close())
	tr.wantDepth("single", 2)
	tr.fails("Moved 2 messages of \"single\"", "still has messages in 1 places")
	for _, name := range []string{"classic", "quorum"} {
		tr.wantInWarren(name, []string{"two", "one"})
	}
}

func theDefinitionsBringTheOlderNackRule(tr *trial) {
	tr.put("policies/"+tr.vhost+"/dead", `{"pattern":"^(plain|capped)$","definition":{"dead-letter-exchange":"","dead-letter-routing-key":"dead"}}`)
	tr.put("operator-policies/"+tr.vhost+"/cap", `{"pattern":"^capped$","apply-to":"queues","definition":{"delivery-limit":1}}`)
	tr.declare("dead", "classic", nil)
	tr.declare("plain", "quorum", amqp.Table{"x-delivery-limit": 1})
	tr.declare("capped", "quorum", nil)
	brokertest.Must(tr.t, tr.channel(tr.conn).ExchangeDeclare("spread", "x-consistent-hash", true, false, false, false, nil))
	tr.migrate(passAll, "--dry-run", 0, "nack-counts-as-failure", "keys will change queue", "default user 'guest' goes")
	tr.migrate(passAll, "", 0, "nack-counts-as-failure")
	_, err := amqp.Dial(tr.to.URL())
	brokertest.WantCode(tr.t, err, amqp.AccessRefused)

	warren := tr.dial(tr.warrenAddress("amqp"))
	ch := tr.channel(warren)
	for i, name := range []string{"plain", "capped"} {
		tr.publish(warren, name, name)
		deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
		brokertest.Must(tr.t, err)
		for range 2 {
			brokertest.Must(tr.t, brokertest.Receive(tr.t, deliveries).Nack(false, true))
		}
		brokertest.Eventually(tr.t, "two nacks have dead-lettered "+name, func() bool { return len(tr.to.browse(tr.vhost, "dead")) == i+1 })
	}
}
