//go:build unix

package main

import (
	"errors"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

const (
	prefetch = 64
	// Answers wait up to this long, because the loss of an acked message cannot be seen.
	answerInterval = 400 * time.Millisecond
	maxNap         = 2500 * time.Millisecond
)

// consumer reads one of a workload's queues.
type consumer struct {
	queue     string
	arguments amqp.Table
	// decide chooses the answer to a delivery; nil acks it.
	decide func(id int, d *amqp.Delivery) ledger.Answer
	// admits reports whether a message may be in this queue; nil admits all.
	admits func(id int, d *amqp.Delivery) bool
	// naps makes it fall behind now and then.
	naps      bool
	transacts bool
	// visit is what it does on each connection; nil subscribes, and answers in batches.
	visit func(consumer, *visit) error
	// copy says which of a message's copies its queue holds.
	copy int
}

type heldDelivery struct {
	number int
	tag    uint64
	answer ledger.Answer
}

func (w *workload) consume(c consumer) func(*visit) error {
	return func(v *visit) error {
		if c.visit != nil {
			return c.visit(c, v)
		}
		subscription := w.ledger.Subscribe()
		return w.receive(v, c, func(*amqp.Delivery) ledger.Delivery { return ledger.Delivery{Subscription: subscription} })
	}
}

// readStream is one reader from the first offset on, across its connections.
func (w *workload) readStream() func(*visit) error {
	subscription, next := w.ledger.Subscribe(), int64(0)
	return func(v *visit) error {
		c := consumer{queue: w.key, arguments: amqp.Table{"x-stream-offset": next}}
		return w.receive(v, c, func(d *amqp.Delivery) ledger.Delivery {
			offset, _ := d.Headers["x-stream-offset"].(int64) // Without one, the reader seems to repeat offset 0.
			next = offset + 1
			return ledger.Delivery{Subscription: subscription, Offset: offset}
		})
	}
}

func (w *workload) receive(v *visit, c consumer, place func(*amqp.Delivery) ledger.Delivery) error {
	if err := v.Qos(prefetch, 0, false); err != nil {
		return err
	}
	answerAll := w.answer
	if c.transacts {
		if err := v.Tx(); err != nil {
			return err
		}
		answerAll = w.answerInTransaction
	}
	deliveries, err := v.Consume(c.queue, "", false, false, false, false, c.arguments)
	if err != nil {
		return err
	}
	var held []heldDelivery
	var answerTime <-chan time.Time
	for {
		select {
		case <-v.ctx.Done():
			return nil
		case d, open := <-deliveries:
			if !open {
				return errors.New("the consumer was cancelled")
			}
			entry, answer := place(&d), ledger.Acked
			entry.Message, entry.Redelivered = w.identify(&d), d.Redelivered
			if entry.Message != ledger.Unreadable {
				entry.Message += c.copy
			}
			if c.admits != nil && !c.admits(entry.Message, &d) {
				v.node.round.note("%s does not belong in %s: %v", d.MessageId, c.queue, d.Headers)
				entry.Message = ledger.Unreadable
			} else if c.decide != nil {
				answer = c.decide(entry.Message, &d)
			}
			held = append(held, heldDelivery{w.ledger.Receive(entry), d.DeliveryTag, answer})
			if answerTime == nil {
				answerTime = time.After(c.delay())
			}
			if len(held) < prefetch || c.naps {
				continue
			}
		case <-answerTime:
		}
		if err := answerAll(v, held); err != nil {
			return err
		}
		held, answerTime = held[:0], nil
	}
}

func (c consumer) delay() time.Duration {
	if c.naps && rand.N(10) == 0 {
		return rand.N(maxNap)
	}
	return rand.N(answerInterval)
}

// answer rejects one by one, and then acks the rest with one frame. An ack that
// fails to leave is noted all the same: it may have arrived.
func (w *workload) answer(v *visit, held []heldDelivery) error {
	var lastAcked uint64
	for _, h := range held {
		w.ledger.Answer(h.number, h.answer)
		if h.answer == ledger.Acked {
			lastAcked = h.tag
		} else if err := v.Reject(h.tag, h.answer == ledger.Requeued); err != nil {
			return err
		}
	}
	if lastAcked == 0 {
		return nil
	}
	return v.Ack(lastAcked, true)
}

// answerOneIn acks all other deliveries.
func answerOneIn(n int, answer ledger.Answer) func(int, *amqp.Delivery) ledger.Answer {
	return func(int, *amqp.Delivery) ledger.Answer {
		if rand.N(n) == 0 {
			return answer
		}
		return ledger.Acked
	}
}
