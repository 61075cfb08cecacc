//go:build unix

package main

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

// simple is a workload of one quorum queue, with consumers that requeue now and then.
func simple(name string, rules ledger.Rules, arguments amqp.Table) *workload {
	c := consumer{queue: name, decide: answerOneIn(30, ledger.Requeued)}
	return &workload{
		name: name, rules: rules, key: name, publishers: 1,
		queues: []queueSpec{quorum(name, arguments)}, consumers: []consumer{c, c},
	}
}

func workloads() []*workload {
	shared := simple("shared", ledger.Rules{}, nil)
	shared.publishers = 2
	return []*workload{
		backlog(), shared, ordered("ordered"), classic("classic-a"), classic("classic-b"),
		deadLetters(), delayed(), stream("stream"), streamGroup("stream-group"), freshBindings(),
		scheduled(), deduplicated(), grouped(), backoff(), aging(), paused(), moved(), redriven(), reconfigured(),
		transacted(), nativeStream(), nativeGroup(), fannedOut(), classicBacklog(), quick(), polled(), relayed(),
	}
}

// backlog waits out the whole round, mostly in lane files. Only a wrong clock could expire it.
func backlog() *workload {
	w := simple("backlog", ledger.Rules{Ordered: true}, amqp.Table{"x-message-ttl": (12 * time.Hour).Milliseconds()})
	w.hoards, w.consumers = true, []consumer{{queue: w.name}}
	return w
}

// classicBacklog fills most of its node's classic log, so that its lane adopts segments that may not be synced yet.
func classicBacklog() *workload {
	w := classic("classic-backlog")
	w.hoards, w.leastBytes, w.consumers = true, 8<<10, []consumer{{queue: w.name}}
	return w
}

// fannedOut sends large messages to many queues, several on each shard.
func fannedOut() *workload {
	const queues = 10
	w := &workload{name: "fanned-out", exchange: "amq.fanout", publishers: 1, leastBytes: 70 << 10, spacing: 2 * time.Second, furtherCopies: queues - 1}
	for i := range queues {
		q := quorum(w.name+"-"+strconv.Itoa(i), nil)
		w.queues = append(w.queues, q)
		w.consumers = append(w.consumers, consumer{queue: q.name, copy: i, decide: answerOneIn(10, ledger.Requeued)})
	}
	w.wire = func(v *visit) (err error) {
		for _, q := range w.queues {
			err = cmp.Or(err, v.QueueBind(q.name, "", w.exchange, false, nil))
		}
		return err
	}
	return w
}

// ordered has one active consumer, since what another gives back comes out of turn.
func ordered(name string) *workload {
	w := simple(name, ledger.Rules{Ordered: true}, amqp.Table{"x-single-active-consumer": true})
	w.publishers = 2
	return w
}

func classic(name string) *workload {
	w := ordered(name)
	w.classic, w.publishers = true, 1
	w.queues[0].arguments = amqp.Table{"x-queue-type": "classic", "x-single-active-consumer": true}
	return w
}

// deadLetters sends messages down a chain of queues, which are led by different
// nodes. They expire in or are rejected from the first, expire in the second, and
// use up their deliveries in the third.
func deadLetters() *workload {
	link := func(name, next string, arguments amqp.Table) queueSpec {
		q := quorum(name, arguments)
		q.arguments["x-dead-letter-exchange"], q.arguments["x-dead-letter-routing-key"] = "", next
		return q
	}
	always := func(answer ledger.Answer) func(int, *amqp.Delivery) ledger.Answer {
		return func(int, *amqp.Delivery) ledger.Answer { return answer }
	}
	diedIn := func(queues ...string) func(int, *amqp.Delivery) bool {
		return func(_ int, d *amqp.Delivery) bool { return slices.Equal(deaths(d), queues) }
	}
	return &workload{
		name: "dead-letters", rules: ledger.Rules{Repeats: true}, key: "chain-1", publishers: 1, lanes: 3,
		dress: func(p *amqp.Publishing, lane int, _ time.Duration) { p.Expiration = []string{"", "0", "50"}[lane] },
		queues: []queueSpec{
			link("chain-1", "chain-2", nil),
			link("chain-2", "chain-3", amqp.Table{"x-message-ttl": 300, "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}),
			link("chain-3", "chain-4", amqp.Table{"x-delivery-limit": 1}),
			quorum("chain-4", nil),
		},
		consumers: []consumer{
			{queue: "chain-1", decide: always(ledger.PassedOn), admits: diedIn(), naps: true},
			{queue: "chain-3", decide: always(ledger.Requeued), admits: diedIn("chain-2", "chain-1")},
			{queue: "chain-4", admits: diedIn("chain-3", "chain-2", "chain-1")},
		},
	}
}

// deaths lists the queues in x-death, the latest first.
func deaths(d *amqp.Delivery) (queues []string) {
	entries, _ := d.Headers["x-death"].([]any)
	for _, entry := range entries {
		table, _ := entry.(amqp.Table)
		name, _ := table["queue"].(string)
		queues = append(queues, name)
	}
	return queues
}

func delayed() *workload {
	w := simple("delayed", ledger.Rules{Repeats: true}, nil)
	w.exchange, w.maxHold = "later", 1500*time.Millisecond
	w.dress = func(p *amqp.Publishing, _ int, hold time.Duration) {
		p.Headers = amqp.Table{"x-delay": hold.Milliseconds()}
	}
	w.wire = func(v *visit) error {
		if err := v.ExchangeDeclare(w.exchange, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}); err != nil {
			return err
		}
		return v.QueueBind(w.name, w.key, w.exchange, false, nil)
	}
	return w
}

func stream(name string) *workload {
	return &workload{
		name: name, rules: ledger.Rules{Stream: true, Ordered: true}, key: name, publishers: 2,
		queues: []queueSpec{{name, amqp.Table{"x-queue-type": "stream"}}},
	}
}

func streamGroup(name string) *workload {
	w := simple(name, ledger.Rules{}, nil)
	w.queues[0].arguments = amqp.Table{"x-queue-type": "stream"}
	for i := range w.consumers {
		w.consumers[i].arguments = amqp.Table{"x-stream-group": "workers", "x-stream-offset": "first"}
	}
	return w
}

// freshBindings routes each message by a binding that was answered just before,
// usually on another node. One that is not in force yet loses its message.
func freshBindings() *workload {
	w := simple("bindings", ledger.Rules{}, nil)
	w.exchange, w.keys = "amq.direct", make(chan string)
	count := 0
	w.operator = func(v *visit) error {
		for ; v.ctx.Err() == nil; v.rest(v.node.round.paced(100*time.Millisecond), nil) {
			count++
			if err := v.QueueBind(w.name, strconv.Itoa(count), w.exchange, false, nil); err != nil {
				return err
			}
			select {
			case w.keys <- strconv.Itoa(count):
			case <-v.broken:
			case <-v.ctx.Done():
			}
		}
		return nil
	}
	return w
}

func scheduled() *workload {
	w := simple("scheduled", ledger.Rules{}, nil)
	w.maxHold, w.dated = 1500*time.Millisecond, true
	w.dress = func(p *amqp.Publishing, _ int, hold time.Duration) {
		p.Headers = amqp.Table{"x-deliver-at": time.Now().Add(hold).UnixMilli()}
	}
	return w
}

func deduplicated() *workload {
	w := simple("deduplicated", ledger.Rules{}, amqp.Table{"x-deduplication-window": time.Hour.Milliseconds()})
	w.publishers, w.resend = 2, true
	return w
}

func grouped() *workload {
	w := simple("groups", ledger.Rules{Grouped: true}, amqp.Table{"x-message-groups": true})
	w.lanes = 40
	w.dress = func(p *amqp.Publishing, lane int, _ time.Duration) {
		p.Headers = amqp.Table{"x-group-id": strconv.Itoa(lane)}
	}
	return w
}

func backoff() *workload {
	rules := ledger.Rules{MinBackoff: 100 * time.Millisecond, MaxBackoff: 400 * time.Millisecond}
	w := simple("backoff", rules, amqp.Table{
		"x-delayed-retry-type": "all", "x-delayed-retry-backoff": "exponential",
		"x-delayed-retry-min": rules.MinBackoff.Milliseconds(), "x-delayed-retry-max": rules.MaxBackoff.Milliseconds(),
	})
	w.consumers = []consumer{{queue: w.name, decide: answerOneIn(3, ledger.Requeued)}}
	return w
}

func aging() *workload {
	rules := ledger.Rules{Ordered: true, Aging: 50 * time.Millisecond}
	w := simple("aging", rules, amqp.Table{"x-priority-aging": rules.Aging.Milliseconds(), "x-single-active-consumer": true})
	w.lanes, w.consumers = 4, []consumer{{queue: w.name, naps: true}}
	// The client library leaves a priority of 0 out, which would rank as 4.
	w.dress = func(p *amqp.Publishing, lane int, _ time.Duration) { p.Priority = uint8(lane + 1) }
	return w
}
