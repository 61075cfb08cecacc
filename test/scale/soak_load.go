//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	burstMessages, burstInterval = 25, 50 * time.Millisecond
	visitInterval                = 40 * time.Millisecond
	// A client moves to another node after stayTime, or when its own has failed.
	stayTime     = 10 * time.Second
	soakPatience = time.Minute
)

// flow is a publisher of numbered messages and their consumer.
type flow struct {
	queue             string
	arguments         amqp.Table
	exchange          string
	dress             func(p *amqp.Publishing, number int)
	from              string // The queue that the consumer reads, if not the same.
	consumerArguments amqp.Table

	mu        sync.Mutex
	next      int
	owed      map[int]bool // Sent and not yet seen; true once confirmed.
	delivered atomic.Int64
}

func soakFlows() []*flow {
	quorum := func(arguments amqp.Table) amqp.Table {
		arguments["x-queue-type"] = "quorum"
		return arguments
	}
	header := func(name string, value func(int) any) func(*amqp.Publishing, int) {
		return func(p *amqp.Publishing, number int) { p.Headers = amqp.Table{name: value(number)} }
	}
	return []*flow{
		{queue: "classic", arguments: amqp.Table{"x-max-priority": 3}, dress: func(p *amqp.Publishing, n int) { p.Priority = uint8(n % 4) }},
		{queue: "quorum", arguments: quorum(amqp.Table{"x-deduplication-window": 10_000})},
		{queue: "groups", arguments: quorum(amqp.Table{"x-message-groups": true}), dress: header("x-group-id", func(n int) any { return strconv.Itoa(n / 3) })},
		{queue: "expiring", from: "expired", arguments: quorum(amqp.Table{"x-message-ttl": 200, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"})},
		{queue: "delayed", exchange: "later", arguments: quorum(amqp.Table{}), dress: header("x-delay", func(n int) any { return int32(n % 2000) })},
		{
			queue: "stream", consumerArguments: amqp.Table{"x-stream-group": "workers", "x-stream-offset": "first"},
			arguments: amqp.Table{"x-queue-type": "stream", "x-max-length-bytes": 48 << 20, "x-stream-max-segment-size-bytes": 4 << 20},
		},
	}
}

// soakLoad is clients that reconnect after any error, as applications do.
type soakLoad struct {
	nodes    []*node
	flows    []*flow
	visits   atomic.Int64
	stopping atomic.Bool
	cancel   context.CancelFunc
	clients  sync.WaitGroup
}

func startSoakLoad(nodes []*node) *soakLoad {
	ctx, cancel := context.WithCancel(context.Background())
	l, c := &soakLoad{nodes: nodes, flows: soakFlows(), cancel: cancel}, nodes[0].connect()
	t := c.trial
	c.declare("expired", nil)
	c.declare("requests", amqp.Table{"x-message-ttl": 5000})
	for _, f := range l.flows {
		f.owed = map[int]bool{}
		_, err := c.QueueDeclare(f.queue, true, false, false, false, f.arguments)
		t.must(err)
	}
	t.must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	t.must(errors.Join(c.QueueBind("delayed", "", "later", false, nil), c.conn.Close()))

	for _, f := range l.flows {
		l.keep(ctx, func(ctx context.Context, ch *amqp.Channel) error { return l.publish(ctx, ch, f) })
		l.keep(ctx, f.consume)
	}
	l.keep(ctx, answerRequests)
	for range 3 {
		l.keep(ctx, l.visit)
	}
	return l
}

// keep runs work on one connection after another.
func (l *soakLoad) keep(ctx context.Context, work func(context.Context, *amqp.Channel) error) {
	l.clients.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(visitInterval) {
			socket, err := net.Dial("tcp", l.nodes[mathrand.N(len(l.nodes))].address(amqpPort))
			if err != nil {
				continue
			}
			stay, leave := context.WithTimeout(ctx, stayTime)
			context.AfterFunc(stay, func() { _ = socket.Close() }) // A frozen node answers no call.
			conn, err := amqp.Open(socket, guest())
			if err == nil {
				if ch, err := conn.Channel(); err == nil && work(stay, ch) == nil && mathrand.N(2) == 0 {
					_ = conn.Close() // The others just hang up.
				}
			}
			leave()
		}
	})
}

func (l *soakLoad) publish(ctx context.Context, ch *amqp.Channel, f *flow) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for ; ctx.Err() == nil && !l.stopping.Load(); time.Sleep(burstInterval) {
		confirms := map[int]*amqp.DeferredConfirmation{}
		for range burstMessages {
			m, number := message(1<<10, nil), f.number()
			if m.MessageId = strconv.Itoa(number); f.dress != nil {
				f.dress(&m, number)
			}
			confirm, err := ch.PublishWithDeferredConfirm(f.exchange, f.queue, false, false, m)
			if err != nil {
				return err
			}
			confirms[number] = confirm
		}
		for number, confirm := range confirms {
			if confirm.Wait() {
				f.confirm(number)
			}
		}
	}
	return nil
}

func (f *flow) number() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.next++
	f.owed[f.next] = false
	return f.next
}

func (f *flow) confirm(number int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, unseen := f.owed[number]; unseen {
		f.owed[number] = true
	}
}

func (f *flow) missing() (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, confirmed := range f.owed {
		if confirmed {
			count++
		}
	}
	return count
}

func (f *flow) consume(_ context.Context, ch *amqp.Channel) error {
	if err := ch.Qos(200, 0, false); err != nil {
		return err
	}
	queue := f.queue
	if f.from != "" {
		queue = f.from
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, f.consumerArguments)
	if err != nil {
		return err
	}
	for d := range deliveries {
		if mathrand.N(100) == 0 {
			_ = d.Nack(false, true) // A failure ends the deliveries.
			continue
		}
		number, _ := strconv.Atoi(d.MessageId)
		f.mu.Lock()
		delete(f.owed, number)
		f.mu.Unlock()
		f.delivered.Add(1)
		_ = d.Ack(false)
	}
	return nil
}

func answerRequests(_ context.Context, ch *amqp.Channel) error {
	requests, err := ch.Consume("requests", "", true, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range requests {
		_ = ch.Publish("", d.ReplyTo, false, false, amqp.Publishing{Body: d.Body}) // A failure ends the requests.
	}
	return nil
}

// visit makes one request, with a reply queue of one of four kinds that it leaves
// for the broker to delete.
func (l *soakLoad) visit(ctx context.Context, ch *amqp.Channel) (err error) {
	replyTo := "reply." + rand.Text()
	switch mathrand.N(4) {
	case 0:
		_, err = ch.QueueDeclare(replyTo, false, false, true, false, nil)
	case 1:
		_, err = ch.QueueDeclare(replyTo, false, true, false, false, amqp.Table{"x-expires": 5000})
	case 2:
		_, err = ch.QueueDeclare(replyTo, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-expires": 2000})
		if err == nil {
			err = ch.QueueBind(replyTo, replyTo+".#", "amq.topic", false, nil)
		}
	default:
		replyTo = "amq.rabbitmq.reply-to"
	}
	if err != nil {
		return err
	}
	replies, err := ch.Consume(replyTo, "", true, false, false, false, nil)
	if err != nil {
		return err
	}
	if err := ch.Publish("", "requests", false, false, amqp.Publishing{ReplyTo: replyTo}); err != nil {
		return err
	}
	select {
	case _, answered := <-replies:
		if answered {
			l.visits.Add(1)
		}
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return nil
}

func (l *soakLoad) String() string {
	var messages int64
	for _, f := range l.flows {
		messages += f.delivered.Load()
	}
	return fmt.Sprint(messages, " ", l.visits.Load())
}

func (l *soakLoad) await(what string, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > soakPatience {
			l.nodes[0].must(fmt.Errorf("waited %v for %s", soakPatience, what))
		}
	}
}

func (l *soakLoad) wantProgress() {
	for _, f := range l.flows {
		before := f.delivered.Load()
		l.await("a message of "+f.queue, func() bool { return f.delivered.Load() > before })
	}
	before := l.visits.Load()
	l.await("a reply", func() bool { return l.visits.Load() > before })
}

// finish wants every confirmed message delivered, and every reply queue gone.
func (l *soakLoad) finish() {
	l.stopping.Store(true)
	for _, f := range l.flows {
		l.await("the confirmed messages of "+f.queue, func() bool { return f.missing() == 0 })
	}
	l.cancel()
	l.clients.Wait()
	l.await("the reply queues to go", func() bool { return l.nodes[0].countQueues("name=reply.") == 0 })
}
