//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/test/chaos/ledger"
)

const (
	transferInterval = 300 * time.Millisecond
	maxQueuePause    = 1500 * time.Millisecond
	// lateRequest is how long a request that failed may yet take effect.
	lateRequest = 10 * time.Second
)

func queuePath(queue, action string) string { return "queues/%2F/" + queue + "/" + action }

// transfers starts one move or redrive after another. A fault may fail any of them.
func transfers(path string, body map[string]string) func(*visit) error {
	return func(v *visit) error {
		for ; v.ctx.Err() == nil && !v.IsClosed(); v.rest(v.node.round.paced(transferInterval), nil) {
			if err := v.node.request(http.MethodPost, path, body, nil); err != nil {
				v.node.round.note("    %v", err)
			}
		}
		return nil
	}
}

func moved() *workload {
	w := simple("moved", ledger.Rules{Repeats: true}, nil)
	w.key, w.queues = "unmoved", append(w.queues, quorum("unmoved", nil))
	w.operator = transfers(queuePath(w.key, "move"), map[string]string{"destination": w.name})
	return w
}

func redriven() *workload {
	const graveyard = "redriven-dead"
	w := simple("redriven", ledger.Rules{Repeats: true}, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": graveyard})
	w.queues = append(w.queues, quorum(graveyard, nil))
	w.consumers = []consumer{{queue: w.name, decide: answerOneIn(4, ledger.PassedOn)}}
	w.operator = transfers(queuePath(graveyard, "redrive"), map[string]string{})
	return w
}

func paused() *workload {
	w := ordered("paused")
	var trustedFrom time.Time
	resume := func(n *node) {
		if n.request(http.MethodPut, queuePath(w.name, "resume"), nil, nil) != nil {
			trustedFrom = time.Now().Add(lateRequest)
		}
	}
	w.operator = func(v *visit) error {
		for v.ctx.Err() == nil && !v.IsClosed() {
			if v.node.request(http.MethodPut, queuePath(w.name, "pause"), nil, nil) == nil && time.Now().After(trustedFrom) {
				end := w.ledger.Pause()
				clock.Sleep(v.ctx, rand.N(maxQueuePause))
				end()
			}
			resume(v.node)
			clock.Sleep(v.ctx, rand.N(maxQueuePause))
		}
		return nil
	}
	return w
}

// reconfigured has its policy changed again and again, while other queues come and go.
func reconfigured() *workload {
	w := simple("reconfigured", ledger.Rules{}, nil)
	count := 0
	w.operator = func(v *visit) error {
		for ; v.ctx.Err() == nil; v.rest(v.node.round.paced(transferInterval), nil) {
			count++
			policy := map[string]any{"pattern": "^" + w.name, "definition": map[string]int{"max-length": 1_000_000 + count}}
			if err := v.node.request(http.MethodPut, "policies/%2F/"+w.name, policy, nil); err != nil {
				v.node.round.note("    %v", err)
			}
			passing := queueSpec{fmt.Sprint(w.name, "-", count), amqp.Table{"x-queue-type": []string{"quorum", "stream"}[count%2]}}
			if err := v.declare(passing); err != nil {
				return err
			}
			if _, err := v.QueueDelete(passing.name, false, false, false); err != nil {
				return err
			}
		}
		return nil
	}
	return w
}
