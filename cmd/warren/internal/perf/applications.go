package perf

import (
	"fmt"
	"sync"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
)

const (
	// serverPrefetch is that of a consumer that works behind the steps.
	serverPrefetch = 100
	txPrefetch     = 10
	directReplyTo  = "amq.rabbitmq.reply-to"
)

// application is a kind of program whose workers each wait for one step before they take the next.
type application struct {
	// prepare is called on each worker's channel before its first step.
	prepare []amqp.Method
	// step is given a number that no other step has.
	step func(w *worker, number uint64) error
	// backlog is nil unless each step takes a message from one.
	backlog *backlog
	// verify accounts for the messages once the workers have left. It is nil if the steps do that.
	verify func(steps uint64) error
}

func consuming(queue string, prefetch uint16) []amqp.Method {
	return []amqp.Method{&amqp.BasicQos{PrefetchCount: prefetch}, &amqp.BasicConsume{Queue: queue}}
}

// web is request handlers that publish and wait for the confirm, with one consumer behind them.
func (s *stepper) web() (application, error) {
	queue, err := s.declareQueue(s.owner, 0)
	if err != nil {
		return application{}, err
	}
	var received receipts
	return application{
		prepare: []amqp.Method{&amqp.ConfirmSelect{}},
		step:    func(w *worker, number uint64) error { return w.publishConfirmed("", queue, number) },
		verify: func(steps uint64) error {
			return s.awaitCount("the consumer has received", steps, func() (uint64, error) { return received.count(), nil })
		},
	}, s.serve(queue, func(_ *worker, d *amqp091.Delivery) error { return received.add(d) })
}

// work drains a backlog at prefetch 1.
func (s *stepper) work() (application, error) {
	b, err := s.newBacklog(s.workerCount)
	return application{
		prepare: consuming(b.queue, 1), backlog: b, verify: b.verify,
		step: func(w *worker, _ uint64) error { return b.take(w.receive()) },
	}, err
}

// get polls a backlog.
func (s *stepper) get() (application, error) {
	b, err := s.newBacklog(0)
	return application{
		backlog: b, verify: b.verify,
		step: func(w *worker, _ uint64) error { return b.take(w.get(b.queue)) },
	}, err
}

// tx takes a message from a backlog, publishes a result and commits both.
func (s *stepper) tx() (application, error) {
	b, err := s.newBacklog(s.workerCount * txPrefetch)
	if err != nil {
		return application{}, err
	}
	results, err := s.declareQueue(s.owner, 1)
	return application{
		prepare: append(consuming(b.queue, txPrefetch), &amqp.TxSelect{}), backlog: b,
		step: func(w *worker, number uint64) error {
			if err := b.take(w.receive()); err != nil {
				return err
			}
			if err := w.channel.Publish("", results, false, false, w.numbered(number)); err != nil {
				return err
			}
			return w.channel.TxCommit()
		},
		verify: func(steps uint64) error {
			if err := s.awaitDepth(results, steps); err != nil {
				return err
			}
			return b.verify(steps)
		},
	}, err
}

// rpc sends a transient request to one server, and waits for the answer by direct reply-to.
func (s *stepper) rpc() (application, error) {
	queue, err := s.declareQueue(s.owner, 0)
	if err != nil {
		return application{}, err
	}
	answer := func(server *worker, request *amqp091.Delivery) error {
		return server.channel.Publish("", request.ReplyTo, false, false, amqp091.Publishing{Body: request.Body})
	}
	return application{
		prepare: []amqp.Method{&amqp.BasicConsume{Queue: directReplyTo, NoAck: true}},
		step: func(w *worker, number uint64) error {
			return w.roundTrip("", queue, amqp091.Publishing{ReplyTo: directReplyTo, Body: w.numbered(number).Body})
		},
	}, s.serve(queue, answer)
}

// fanOut publishes to many queues whose consumers are away, and waits for the confirm.
func (s *stepper) fanOut() (application, error) {
	exchange, err := s.declareExchange(s.owner, s.prefix, "fanout")
	queues := make([]string, s.queues)
	for i := 0; i < len(queues) && err == nil; i++ {
		if queues[i], err = s.declareQueue(s.owner, i); err == nil {
			err = callAll(s.owner, &amqp.QueueBind{Queue: queues[i], Exchange: exchange})
		}
	}
	return application{
		prepare: []amqp.Method{&amqp.ConfirmSelect{}},
		step:    func(w *worker, number uint64) error { return w.publishConfirmed(exchange, "", number) },
		verify: func(steps uint64) error {
			for _, queue := range queues {
				if err := s.awaitDepth(queue, steps); err != nil {
					return err
				}
			}
			return nil
		},
	}, err
}

// churn subscribes through a temporary queue, gets one transient message, and leaves.
func (s *stepper) churn() (application, error) {
	exchange, err := s.declareExchange(s.owner, s.prefix, "direct")
	return application{step: func(w *worker, number uint64) error {
		q, err := w.channel.QueueDeclare("", false, false, true, false, nil)
		if err != nil {
			return err
		}
		if err := w.channel.QueueBind(q.Name, q.Name, exchange, false, nil); err != nil {
			return err
		}
		if w.deliveries, err = w.channel.Consume(q.Name, q.Name, true, false, false, false, nil); err != nil {
			return err
		}
		if err := w.roundTrip(exchange, q.Name, amqp091.Publishing{Body: w.numbered(number).Body}); err != nil {
			return err
		}
		if err := w.channel.Cancel(q.Name, false); err != nil {
			return err
		}
		_, err = w.channel.QueueDelete(q.Name, false, false, false)
		return err
	}}, err
}

// receipts is the numbers of the messages that have come.
type receipts struct {
	mu      sync.Mutex
	numbers spans
}

func (r *receipts) add(d *amqp091.Delivery) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	number, known := readStamp(d.Body).number, r.numbers.count
	if r.numbers.add(span{number, number + 1}, nil); r.numbers.count == known {
		return fmt.Errorf("message %d came again", number)
	}
	return nil
}

func (r *receipts) count() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.numbers.count
}
