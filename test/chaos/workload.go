//go:build unix

package main

import (
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

// workload is some queues, the clients that use them, and what they are promised.
type workload struct {
	name   string
	rules  ledger.Rules
	queues []queueSpec
	// wire declares exchanges and bindings.
	wire func(*visit) error

	exchange, key string
	// keys, if set, paces the publisher and gives each message its routing key.
	keys       chan string
	publishers int
	lanes      int
	maxHold    time.Duration
	dress      func(p *amqp.Publishing, lane int, hold time.Duration)
	// resend publishes again whatever was not confirmed.
	resend bool
	// visit is what a publisher does on each connection; nil publishes with confirms.
	visit  func(*publisher, *visit) error
	native bool
	// leastBytes is added to the size of each message.
	leastBytes int
	// simulatedBurst, if set, is how many messages a publisher sends at a time in the simulator.
	simulatedBurst int
	// spacing, if set, is the least time between two messages.
	spacing time.Duration
	// furtherCopies is how many more queues than one a message reaches. The ledger numbers each copy.
	furtherCopies int
	// dated says that messages are due at a time of day.
	dated bool

	consumers []consumer
	// hoards starts the consumers only for the audit.
	hoards bool
	// operator is a further client, which works until the queues are drained.
	operator func(*visit) error

	classic bool
	home    *node // Of its classic queue.
	ledger  *ledger.Ledger
}

type queueSpec struct {
	name      string
	arguments amqp.Table
}

// quorum describes a queue whose messages survive any number of lost consumers.
func quorum(name string, arguments amqp.Table) queueSpec {
	all := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1_000_000}
	maps.Copy(all, arguments)
	return queueSpec{name, all}
}

func (v *visit) declare(q queueSpec) error {
	_, err := v.QueueDeclare(q.name, true, false, false, false, q.arguments)
	return err
}

func (w *workload) declareOn(n *node) {
	w.home = n
	n.once("declaring "+w.name, func(v *visit) error {
		for _, q := range w.queues {
			if err := v.declare(q); err != nil {
				return err
			}
		}
		if w.wire == nil {
			return nil
		}
		return w.wire(v)
	})
}

func (r *round) startClients(w *workload) {
	perBurst := max(1, int(float64(r.rate)*burstInterval.Seconds()))
	if r.simulate {
		perBurst = max(perBurst, w.simulatedBurst)
	}
	if w.visit == nil {
		w.visit = (*publisher).publish
	}
	for range w.publishers {
		p := &publisher{workload: w, perBurst: perBurst}
		r.startClient(r.publishersRun, &client{
			name: w.name + " publisher", unreplicated: w.classic, native: w.native, visit: func(v *visit) error { return w.visit(p, v) },
		})
	}
	if !w.hoards {
		r.startConsumers(w)
	}
	if w.operator != nil {
		r.startClient(r.clientsRun, &client{name: w.name + " operator", visit: w.operator})
	}
}

func (r *round) startConsumers(w *workload) {
	for _, c := range w.consumers {
		r.startClient(r.clientsRun, &client{name: c.queue + " consumer", unreplicated: w.classic, visit: w.consume(c)})
	}
	if w.rules.Stream {
		for range 2 {
			r.startClient(r.clientsRun, &client{name: w.name + " reader", visit: w.readStream()})
		}
	}
	if w.rules.Stream && w.native {
		r.startClient(r.clientsRun, &client{name: w.name + " native reader", native: true, visit: w.readNatively()})
	}
}
