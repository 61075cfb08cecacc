package brokertest

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// trafficWindow is how many messages Traffic keeps unconfirmed or unacked.
const trafficWindow = 20

// trafficPause follows each window. In a bubble no message takes time, so this alone sets their number.
const trafficPause = 20 * time.Millisecond

// Traffic is a publisher and a consumer of numbered messages that run beside a
// test, and expect to notice nothing of what it does to other nodes.
type Traffic struct {
	t                   testing.TB
	confirmed, consumed atomic.Int64
	stopping            atomic.Bool
	publishing          sync.WaitGroup
	consumer            *amqp.Channel
	fault               atomic.Pointer[error]
}

// StartTraffic publishes to a queue through one node and consumes through another.
func StartTraffic(queue string, from, to *Node) *Traffic {
	tr := &Traffic{t: from.t}
	tr.t.Helper()
	publisher, err := from.Dial().Channel()
	Must(tr.t, err)
	consumer, err := to.Dial().Channel()
	Must(tr.t, err)
	Must(tr.t, errors.Join(publisher.Confirm(false), consumer.Qos(trafficWindow, 0, false)))
	deliveries, err := consumer.Consume(queue, "", false, false, false, false, nil)
	Must(tr.t, err)

	tr.consumer = consumer
	tr.publishing.Go(func() { tr.fail(tr.publish(publisher, queue)) })
	go func() { tr.fail(tr.consume(deliveries)) }()
	tr.WantProgress()
	return tr
}

func (tr *Traffic) fail(err error) {
	if err != nil {
		tr.fault.CompareAndSwap(nil, &err)
	}
}

func (tr *Traffic) publish(ch *amqp.Channel, queue string) error {
	for next := int64(0); !tr.stopping.Load(); time.Sleep(trafficPause) {
		var confirms []*amqp.DeferredConfirmation
		for range trafficWindow {
			msg := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: strconv.AppendInt(nil, next, 10)}
			confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, msg)
			if err != nil {
				return fmt.Errorf("publishing: %w", err)
			}
			confirms, next = append(confirms, confirm), next+1
		}
		for _, confirm := range confirms {
			if !confirm.Wait() {
				return fmt.Errorf("message %d was not acked", tr.confirmed.Load())
			}
			tr.confirmed.Add(1)
		}
	}
	return nil
}

func (tr *Traffic) consume(deliveries <-chan amqp.Delivery) error {
	for d := range deliveries {
		if err := d.Ack(false); err != nil {
			return fmt.Errorf("acking: %w", err)
		}
		switch n, _ := strconv.ParseInt(string(d.Body), 10, 64); {
		case n == tr.consumed.Load():
			tr.consumed.Add(1)
		case n > tr.consumed.Load():
			return fmt.Errorf("message %d arrived instead of %d", n, tr.consumed.Load())
		case !d.Redelivered:
			return fmt.Errorf("message %d arrived again without the redelivered flag", n)
		}
	}
	return errors.New("the consumer was ended")
}

func (tr *Traffic) await(what string, holds func() bool) {
	tr.t.Helper()
	Eventually(tr.t, what, func() bool {
		tr.t.Helper()
		if fault := tr.fault.Load(); fault != nil {
			tr.t.Fatal(*fault)
		}
		return holds()
	})
}

// WantProgress waits until messages published from now on have gone all the way.
func (tr *Traffic) WantProgress() {
	tr.t.Helper()
	goal := tr.confirmed.Load() + 3*trafficWindow
	tr.await("messages flow", func() bool { return tr.consumed.Load() >= goal })
}

// Finish stops publishing, and wants every message to have been confirmed and
// to have arrived in order, any repeat flagged as one.
func (tr *Traffic) Finish() {
	tr.t.Helper()
	tr.WantProgress()
	tr.stopping.Store(true)
	var stopped atomic.Bool
	go func() {
		tr.publishing.Wait()
		stopped.Store(true)
	}()
	tr.await("every message has arrived", func() bool { return stopped.Load() && tr.consumed.Load() == tr.confirmed.Load() })
	Must(tr.t, tr.consumer.Close())
}
