//go:build unix

package main

import (
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/test/chaos/ledger"
)

// A worker this quick is read ahead for, and a burst keeps it busy for long enough that faults find it so.
const (
	workTime   = 3 * time.Millisecond
	quickBurst = 40
)

// quick has workers that take one message at a time.
func quick() *workload {
	w := ordered("quick")
	c := consumer{queue: w.name, decide: answerOneIn(100, ledger.Requeued)}
	c.visit = func(c consumer, v *visit) error {
		subscription := w.ledger.Subscribe()
		return v.takeEach(c.queue, func(d *amqp.Delivery) error { return w.work(v, c, subscription, d) })
	}
	w.publishers, w.simulatedBurst, w.consumers = 1, quickBurst, []consumer{c, c}
	return w
}

// polled has one worker that gets its messages. It is promised no order, because what was read
// ahead for its last connection comes back late if that node is frozen.
func polled() *workload {
	w := simple("polled", ledger.Rules{}, nil)
	c := consumer{queue: w.name, decide: answerOneIn(100, ledger.Requeued)}
	c.visit = func(c consumer, v *visit) error {
		for v.ctx.Err() == nil {
			// A channel outlives the loss of its gets, so each is a subscription of its own.
			subscription := w.ledger.Subscribe()
			d, found, err := v.Get(c.queue, false)
			if found {
				err = w.work(v, c, subscription, &d)
			} else {
				v.rest(v.node.round.paced(burstInterval), nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	w.simulatedBurst, w.consumers = quickBurst, []consumer{c}
	return w
}

// relayed sends each message through its queue twice. The ack of the first pass and the publish of
// the second share a transaction and a shard, so an ack without its publish loses the message.
func relayed() *workload {
	const secondPass = "second"
	w := simple("relayed", ledger.Rules{Repeats: true}, nil)
	c := consumer{queue: w.name}
	c.visit = func(c consumer, v *visit) error {
		if err := v.Tx(); err != nil {
			return err
		}
		subscription := w.ledger.Subscribe()
		return v.takeEach(c.queue, func(d *amqp.Delivery) (err error) {
			answer := ledger.Acked
			if d.AppId != secondPass {
				again := amqp.Publishing{MessageId: d.MessageId, Type: d.Type, AppId: secondPass, DeliveryMode: amqp.Persistent, Body: d.Body}
				answer, err = ledger.PassedOn, v.Publish("", c.queue, false, false, again)
			}
			w.ledger.Answer(w.note(subscription, d), answer)
			return errors.Join(err, d.Ack(false), v.TxCommit())
		})
	}
	w.consumers = []consumer{c, c}
	return w
}

// takeEach subscribes with a prefetch of 1, until the visit ends.
func (v *visit) takeEach(queue string, take func(*amqp.Delivery) error) error {
	if err := v.Qos(1, 0, false); err != nil {
		return err
	}
	deliveries, err := v.Consume(queue, "", false, false, false, false, nil)
	for err == nil {
		select {
		case <-v.ctx.Done():
			return nil
		case d, open := <-deliveries:
			if !open {
				return errors.New("the consumer was cancelled")
			}
			err = take(&d)
		}
	}
	return err
}

func (w *workload) note(subscription int, d *amqp.Delivery) (number int) {
	return w.ledger.Receive(ledger.Delivery{Subscription: subscription, Message: w.identify(d), Redelivered: d.Redelivered})
}

func (w *workload) work(v *visit, c consumer, subscription int, d *amqp.Delivery) error {
	held := heldDelivery{w.note(subscription, d), d.DeliveryTag, c.decide(w.identify(d), d)}
	clock.Sleep(v.ctx, v.node.round.paced(workTime))
	return w.answer(v, []heldDelivery{held})
}
