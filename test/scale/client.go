//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	floodWriteBytes = 256 << 10
	floodWindow     = 8 // Writes that may be unconfirmed.
	untilStopped    = math.MaxInt
	// numbered is the text that a flood replaces with the number of each message.
	numbered = "################"
)

// client is a connection with one channel in confirm mode.
type client struct {
	*amqp.Channel
	trial  *trial
	conn   *amqp.Connection
	socket *recorder
}

// recorder is a socket whose writes can be diverted.
type recorder struct {
	net.Conn
	tape atomic.Pointer[bytes.Buffer]
}

func (r *recorder) Write(p []byte) (int, error) {
	if tape := r.tape.Load(); tape != nil {
		return tape.Write(p)
	}
	return r.Conn.Write(p)
}

func guest() amqp.Config {
	return amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/", Locale: "en_US"}
}

func (n *node) connect() *client {
	c := &client{trial: n.trial, socket: &recorder{}}
	var err error
	c.socket.Conn, err = net.Dial("tcp", n.address(amqpPort))
	n.must(err)
	c.conn, err = amqp.Open(c.socket, guest())
	n.must(err)
	c.Channel, err = c.conn.Channel()
	n.must(err)
	n.must(c.Confirm(false))
	return c
}

// declare makes a quorum queue.
func (c *client) declare(queue string, arguments amqp.Table) {
	all := amqp.Table{"x-queue-type": "quorum"}
	for key, value := range arguments {
		all[key] = value
	}
	_, err := c.QueueDeclare(queue, true, false, false, false, all)
	c.trial.must(err)
}

func (c *client) depth(queue string) int {
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	c.trial.must(err)
	return q.Messages
}

// publish waits for the confirm.
func (c *client) publish(exchange, key string, m amqp.Publishing) {
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
	c.trial.must(err)
	if !confirm.Wait() {
		c.trial.must(errors.New("a publish was not confirmed"))
	}
}

func (c *client) consume(queue string, prefetch int) <-chan amqp.Delivery {
	c.trial.must(c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	c.trial.must(err)
	return deliveries
}

func (c *client) next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	d, ok := <-deliveries
	if !ok {
		c.trial.must(errors.New("a consumer was closed"))
	}
	return d
}

// drain acks a queue's messages in the background, and counts them.
func (c *client) drain(queue string, prefetch int) *atomic.Int64 {
	deliveries, count := c.consume(queue, prefetch), new(atomic.Int64)
	go func() {
		for d := range deliveries {
			if count.Add(1)%int64(max(prefetch/4, 1)) == 0 {
				_ = d.Ack(true) // A failure leaves the count short.
			}
		}
	}()
	return count
}

// await returns once a count of deliveries has reached want, which it must not pass.
func (t *trial) await(count *atomic.Int64, want int) {
	for count.Load() < int64(want) {
		time.Sleep(5 * time.Millisecond)
	}
	t.want("messages delivered", int(count.Load()), want)
}

func message(size int, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: headers, Body: bytes.Repeat([]byte{'m'}, size)}
}

// flood is a publisher that repeats one message as fast as it is confirmed.
type flood struct {
	stopping atomic.Bool
	done     chan struct{}
	// These may be read once done is closed.
	confirmed    int
	longestPause time.Duration
}

// flood encodes the message once and writes its frames many at a time, since the
// client library would otherwise use more CPU than the broker.
func (n *node) flood(exchange, key string, m amqp.Publishing, count int) *flood {
	c, frames := n.connect(), new(bytes.Buffer)
	c.socket.tape.Store(frames)
	n.must(c.Publish(exchange, key, false, false, m))
	c.socket.tape.Store(nil)
	perWrite := max(1, floodWriteBytes/frames.Len())
	block, window := bytes.Repeat(frames.Bytes(), perWrite), perWrite*floodWindow
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, window))
	numberAt := bytes.Index(frames.Bytes(), []byte(numbered))

	f := &flood{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for sent, last := 0, time.Now(); ; {
			more := sent < count && !f.stopping.Load()
			if more && sent-f.confirmed+perWrite <= window {
				batch := min(perWrite, count-sent)
				for i := 0; i < batch && numberAt >= 0; i++ {
					copy(block[i*frames.Len()+numberAt:], fmt.Sprintf("%016x", sent+i))
				}
				_, err := c.socket.Write(block[:batch*frames.Len()])
				n.must(err)
				sent += batch
				continue
			}
			if f.confirmed == sent {
				n.must(c.conn.Close())
				return
			}
			for range min(perWrite, sent-f.confirmed) {
				if !(<-confirms).Ack {
					n.must(errors.New("a publish was not confirmed"))
				}
				f.confirmed++
			}
			f.longestPause, last = max(f.longestPause, time.Since(last)), time.Now()
		}
	}()
	return f
}

func (f *flood) wait() { <-f.done }

func (f *flood) stop() {
	f.stopping.Store(true)
	f.wait()
}
