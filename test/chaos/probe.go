//go:build unix

package main

import (
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	probeExchange = "probe"
	probeInterval = 20 * time.Millisecond
	// A simulated probe mostly waits to be asked, so it measures no pauses.
	simulatedProbeInterval = 4 * time.Second
)

// probe publishes through one node to a queue on every shard, one message at a
// time, and so feels any pause of any of them.
type probe struct {
	mu sync.Mutex
	// sent is when the last confirmed message left, and confirmed when it was answered.
	sent, confirmed time.Time
	longestGap      time.Duration
}

// declareProbes makes a queue that each node leads, and so a shard for each.
func (r *round) declareProbes() {
	for _, n := range r.members() {
		n.once("declaring the probes", func(v *visit) error {
			name := "probe-" + n.name
			if err := v.ExchangeDeclare(probeExchange, "fanout", true, false, false, false, nil); err != nil {
				return err
			}
			if err := v.declare(quorum(name, amqp.Table{"x-queue-leader-locator": "client-local", "x-max-length": 10})); err != nil {
				return err
			}
			return v.QueueBind(name, "", probeExchange, false, nil)
		})
	}
}

func (n *node) startProbe() {
	n.round.startClient(n.round.clientsRun, &client{name: "probe", home: n, visit: n.probe.visit})
}

func (p *probe) visit(v *visit) error {
	if err := v.Confirm(false); err != nil {
		return err
	}
	confirms := v.NotifyPublish(make(chan amqp.Confirmation, 1))
	r, interval := v.node.round, probeInterval
	if r.simulate {
		interval = simulatedProbeInterval
	}
	var asked <-chan struct{}
	for ; v.ctx.Err() == nil; v.rest(interval, asked) {
		asked = r.probed.Next()
		sent := time.Now()
		if err := v.Publish(probeExchange, "", false, false, amqp.Publishing{}); err != nil {
			return err
		}
		if confirm, open := <-confirms; !open {
			return errClosed
		} else if !confirm.Ack {
			v.disturb(errNacked)
			continue
		}
		p.mu.Lock()
		now := time.Now()
		p.longestGap = max(p.longestGap, now.Sub(p.confirmed))
		p.sent, p.confirmed = sent, now
		p.mu.Unlock()
	}
	return nil
}

func (p *probe) worksSince(t time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent.After(t)
}

// takeLongestGap returns the longest time between confirms since the last call.
func (p *probe) takeLongestGap() (gap time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gap, p.longestGap = p.longestGap, 0
	return gap
}
