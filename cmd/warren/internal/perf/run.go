package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

// run is one measurement. Only the goroutine that started it changes its fields.
type run struct {
	*options
	target   amqpurl.Target
	progress io.Writer
	prefix   string
	epoch    time.Time
	before   usage

	clients []client
	lanes   []*lane
	// undo deletes what the run has declared.
	undo    []amqp.Method
	workers sync.WaitGroup
	failed  chan error
	latency histogram
	report  report
}

func (r *run) now() time.Duration { return time.Since(r.epoch) }

// dial returns a client with an open channel, which closeClients closes.
func (r *run) dial() (client, error) {
	c, err := r.dialChosenClient()
	if err != nil {
		return nil, err
	}
	r.clients = append(r.clients, c)
	return c, c.call(&amqp.ChannelOpen{})
}

func (r *run) dialChosenClient() (client, error) {
	if r.client == "lean" {
		return dialLean(r.target, r.patience)
	}
	c, err := dialLibrary(r.url, r.patience)
	if err != nil {
		return nil, err
	}
	c.streamsConfirms = true
	return c, nil
}

func callAll(c client, methods ...amqp.Method) error {
	for _, m := range methods {
		if err := c.call(m); err != nil {
			return fmt.Errorf("%s: %w", m.ID(), err)
		}
	}
	return nil
}

func (r *run) declareQueue(c client, number int) (name string, err error) {
	name = fmt.Sprintf("%s-%d", r.prefix, number)
	err = callAll(c, &amqp.QueueDeclare{Queue: name, Durable: true, Arguments: amqp.Table{{Name: "x-queue-type", Value: amqp.String(r.queueType)}}})
	if err == nil {
		r.undo = append(r.undo, &amqp.QueueDelete{Queue: name})
	}
	return name, err
}

func (r *run) declareExchange(c client, name, kind string) (string, error) {
	err := callAll(c, &amqp.ExchangeDeclare{Exchange: name, Type: kind, Durable: true})
	if err == nil {
		r.undo = append(r.undo, &amqp.ExchangeDelete{Exchange: name})
	}
	return name, err
}

func (r *run) newMessage() message {
	m := message{deliveryMode: 2, body: make([]byte, r.size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.body) // So that compression gains nothing. It cannot fail.
	if r.transient {
		m.deliveryMode = 1
	}
	return m
}

// route returns a message that reaches the queue, through an exchange of its own if one was asked for.
func (r *run) route(c client, queue string) (message, error) {
	m := r.newMessage()
	m.key = queue
	headers := r.headers
	if r.exchangeType == "headers" {
		headers = max(headers, 1)
	}
	for i := range headers {
		m.headers = append(m.headers, amqp.Field{Name: fmt.Sprint("header-", i), Value: amqp.String(queue)})
	}
	if r.exchangeType == "" {
		return m, nil
	}
	m.exchange = queue
	bind := &amqp.QueueBind{Queue: queue, Exchange: m.exchange, RoutingKey: m.key}
	switch r.exchangeType {
	case "topic":
		m.key, bind.RoutingKey = "orders.eu.created.v1", "orders.*.created.#"
	case "headers":
		bind.Arguments = m.headers.With("x-match", amqp.String("all"))
	}
	if _, err := r.declareExchange(c, m.exchange, r.exchangeType); err != nil {
		return m, err
	}
	return m, callAll(c, bind)
}

func (r *run) openLanes(ctx context.Context) (err error) {
	r.failed = make(chan error, 3*r.queues)
	for i := range r.queues {
		if ctx.Err() != nil {
			return errInterrupted
		}
		l := &lane{room: make(chan struct{}, 1), publishing: true, latency: newHistogram()}
		if l.publisher, err = r.dial(); err != nil {
			return err
		}
		if l.queue, err = r.declareQueue(l.publisher, i); err != nil {
			return err
		}
		m, err := r.route(l.publisher, l.queue)
		if err == nil && r.window > 0 {
			err = callAll(l.publisher, &amqp.ConfirmSelect{})
		}
		if err == nil {
			l.consumer, err = r.dial()
		}
		if err != nil {
			return err
		}
		l.publisher.prepare(m)
		r.lanes = append(r.lanes, l)
	}
	return nil
}

// start runs a worker, whose error ends the run if it comes before the end.
func (r *run) start(work func() error) {
	r.workers.Go(func() {
		if err := work(); err != nil {
			r.failed <- err
		}
	})
}

func (r *run) startPublishers(ctx context.Context, limit uint64) {
	for _, l := range r.lanes {
		r.start(func() error {
			return l.publisher.awaitConfirms(func(tag uint64, multiple, acked bool) { l.confirm(tag, multiple, acked, r.now()) })
		})
		r.start(func() error { return l.publish(ctx, r, limit) })
	}
}

func (r *run) startConsumers() error {
	for _, l := range r.lanes {
		consume := &amqp.BasicConsume{Queue: l.queue, NoAck: r.prefetch == 0}
		if r.queueType == "stream" {
			consume.Arguments = amqp.Table{{Name: "x-stream-offset", Value: amqp.String("first")}}
		}
		if err := callAll(l.consumer, &amqp.BasicQos{PrefetchCount: r.prefetch}, consume); err != nil {
			return err
		}
		r.start(func() error {
			return l.consumer.awaitDeliveries(r.size, !consume.NoAck, func(batch []stamp) { l.receive(batch, r.now()) })
		})
	}
	return nil
}

func (r *run) closeClients() {
	const atOnce = 64
	var closing sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for _, c := range r.clients {
		slots <- struct{}{}
		closing.Go(func() { c.close(); <-slots })
	}
	closing.Wait()
	r.workers.Wait()
	r.clients = nil
}

func (r *run) cleanUp() error {
	if r.closeClients(); r.undo == nil {
		return nil
	}
	defer r.closeClients()
	c, err := r.dial()
	if err == nil {
		err = callAll(c, r.undo...)
	}
	if err != nil {
		return fmt.Errorf("queues named %s-* may be left over: %w", r.prefix, err)
	}
	return nil
}

var errInterrupted = errors.New("interrupted")
