package perf

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rabbitmq/amqp091-go"
)

// worker is one connection of an application. It checks the size of each message that it gets.
type worker struct {
	*library
	latency histogram
}

// numbered returns the worker's message, which is valid until the next call.
func (w *worker) numbered(number uint64) amqp091.Publishing {
	stamp{number: number}.put(w.publishing.Body)
	return w.publishing
}

func (w *worker) publishConfirmed(exchange, key string, number uint64) error {
	confirm, err := w.channel.PublishWithDeferredConfirm(exchange, key, true, false, w.numbered(number))
	if err != nil {
		return err
	}
	return w.await(confirm)
}

func (w *worker) await(confirm *amqp091.DeferredConfirmation) error {
	switch {
	case confirm.Wait():
		return nil
	case w.channel.IsClosed():
		return w.reason()
	}
	return errors.New("the broker refused a message")
}

func (w *worker) receive() (*amqp091.Delivery, error) {
	d, open := <-w.deliveries
	if !open {
		return nil, w.consumerEnd()
	}
	return &d, w.checkSize(&d)
}

func (w *worker) get(queue string) (*amqp091.Delivery, error) {
	d, found, err := w.channel.Get(queue, false)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, errors.New("a get found nothing, though confirmed messages have not come yet")
	}
	return &d, w.checkSize(&d)
}

func (w *worker) checkSize(d *amqp091.Delivery) error {
	if size := len(w.publishing.Body); len(d.Body) != size {
		return wrongSize(len(d.Body), size)
	}
	return nil
}

// roundTrip publishes a message, and waits for its body to come back.
func (w *worker) roundTrip(exchange, key string, m amqp091.Publishing) error {
	if err := w.channel.Publish(exchange, key, false, false, m); err != nil {
		return err
	}
	d, err := w.receive()
	if err == nil && !bytes.Equal(d.Body, m.Body) {
		err = fmt.Errorf("another message came back in place of message %d", readStamp(m.Body).number)
	}
	return err
}
