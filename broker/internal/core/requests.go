package core

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// This file is for clients without a connection, such as the HTTP API's. Each call uses a
// Publisher or a Subscriber of its own. As in RabbitMQ, the counts go to AMQP 0-9-1's.

// getTime ends a long GetMessages early, with the messages that it has.
const getTime = 10 * time.Second

// Publish publishes one message, and waits until every queue has stored it.
func (s *Session) Publish(ctx context.Context, exchange, key string, properties amqp.Properties, body []byte) (routed bool, err error) {
	if len(key) > amqp.MaxShortString {
		return false, refusal.Errorf(refusal.Invalid, "the routing key is longer than %d bytes", amqp.MaxShortString)
	}
	if err := s.CheckSize(uint64(len(body))); err != nil {
		return false, err
	}
	p, m := s.NewPublisher(silentSink{}), message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Body: body}
	route, err := p.route(ctx, &m, &properties, true)
	if err != nil {
		return false, err
	}
	s.core.clients.Record(clients.AMQP091, s.vhost, &clients.Counts{PublishCounts: p.counts})
	err = p.sendAndAwait(ctx, &staging{kept: []stagedPublish{{route: *route, message: m}}, answers: int64(len(route.Targets))})
	if errors.Is(err, ErrPartialCommit) {
		err = refusal.Errorf(refusal.Invalid, "Unable to publish message. Check queue limits.")
	}
	return err == nil && route.Queues+len(route.Replies) > 0, err
}

type silentSink struct{}

func (silentSink) Confirm([]Run)           {}
func (silentSink) Return(*message.Message) {}
func (silentSink) BeforeWaiting()          {}

// Fetched is a message that GetMessages took.
type Fetched struct {
	*wire.Event
	// Remaining counts the messages that were ready behind it.
	Remaining uint64
}

// GetMessages takes messages from a queue until it has count of them, maxBytes, or all that the
// budget has room for, and then gives them all one outcome. If it fails, they go back untouched.
func (s *Session) GetMessages(ctx context.Context, name string, count, maxBytes int, outcome wire.Outcome) (fetched []Fetched, err error) {
	if _, err := s.Queue(name, Read); err != nil {
		return nil, err
	}
	subscriber, sink := s.NewSubscriber(), new(collector)
	for got, began := true, time.Now(); got && len(sink.fetched) < count && sink.bytes < maxBytes && time.Since(began) < getTime; {
		if got, err = subscriber.Get(ctx, name, false, sink); err != nil && !errors.Is(err, errNoRoomForGet) {
			subscriber.Close(wire.Untouched)
			return nil, err
		}
	}
	// The wait lets the next request see the result. If the outcome is lost, the messages
	// are delivered again, so the caller is given them either way.
	subscriber.Close(outcome).Await(ctx)
	s.core.clients.Record(clients.AMQP091, s.vhost, &clients.Counts{Deliveries: subscriber.State().Counts})
	return sink.fetched, nil
}

// collector is the Sink of GetMessages.
type collector struct {
	fetched   []Fetched
	bytes     int
	remaining uint64
}

func (c *collector) Started(_ *Consumer, ready uint64) { c.remaining = ready }

func (c *collector) Deliver(_ uint64, e *wire.Event) {
	c.fetched = append(c.fetched, Fetched{cloneEvent(e), c.remaining})
	c.bytes += len(e.Message.Properties) + len(e.Message.Body)
}

func (*collector) Fits(*wire.Event) bool { return true }
func (*collector) Flush()                {}
func (*collector) Reachable() uint64     { return AllReachable }
func (*collector) Ended(End)             {}
