package amqp091

import (
	"math"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// consumer writes the deliveries of a subscription, or of one basic.get. It is a core.Sink.
type consumer struct {
	channel *channel
	// request and queue are nil for a get.
	request   *amqp.BasicConsume
	queue     *topology.Queue
	exclusive bool

	// The connection's lock guards the rest.
	stream  bool
	ready   uint32        // The messages behind a get's.
	waiting core.Progress // What it has in the output that the writer has yet to take.
	taken   uint64        // The last delivery that the writer has taken.
}

// Started implements core.Sink.
func (s *consumer) Started(started *core.Consumer, ready uint64) {
	ch, c := s.channel, s.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	s.waiting.Consumer, s.ready = started, uint32(min(ready, math.MaxUint32))
	if s.request == nil {
		return
	}
	if ch.consuming.byTag == nil {
		ch.consuming.byTag = map[string]*consumer{}
	}
	ch.consuming.byTag[s.request.ConsumerTag], s.stream = s, s.queue.Type == topology.Stream
	if !s.request.NoWait {
		c.out.method(ch.number, &amqp.BasicConsumeOK{ConsumerTag: s.request.ConsumerTag})
	}
}

// Fits implements core.Sink. A content header cannot be split over frames, and a client
// drops its connection when it meets a frame that is too large.
func (s *consumer) Fits(e *wire.Event) bool {
	room := amqp.PropertiesRoom(s.channel.conn.client.frameMax)
	return len(e.Message.Properties)+core.AddedHeaderRoom <= room || len(core.DeliveredProperties(e, s.stream, new([]byte))) <= room
}

// Deliver implements core.Sink.
func (s *consumer) Deliver(tag uint64, e *wire.Event) {
	ch, c, m := s.channel, s.channel.conn, &e.Message
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.out
	b := out.bufferFor(m.Body)
	before := len(*b)
	if s.request != nil {
		*b = amqp.AppendDeliver(*b, ch.number, s.request.ConsumerTag, tag, e.Redelivered, m.Exchange, m.RoutingKey)
	} else {
		*b = amqp.AppendMethod(*b, ch.number, &amqp.BasicGetOK{
			DeliveryTag: tag, Redelivered: e.Redelivered, Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey), Messages: s.ready,
		})
	}
	*b = amqp.AppendContent(*b, ch.number, core.DeliveredProperties(e, s.stream, &out.scratch), m.Body, c.client.frameMax)
	if s.request != nil {
		out.delivered += len(*b) - before
	} else {
		out.got += len(*b) - before
	}
	if s.waiting.Cost == 0 {
		out.carried = append(out.carried, s)
	}
	s.waiting.Through = e.Delivery
	s.waiting.Cost += e.Cost
}

// Flush implements core.Sink.
func (s *consumer) Flush() { s.channel.conn.wakeWriter() }

// Reachable implements core.Sink.
func (s *consumer) Reachable() uint64 {
	c := s.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out.broken {
		return s.taken
	}
	return core.AllReachable
}

// Ended implements core.Sink.
func (s *consumer) Ended(end core.End) {
	ch, c := s.channel, s.channel.conn
	tell := false
	switch {
	case end.TimedOut() && (s.request == nil || !c.client.wantsCancel):
		e := amqp.Errorf(amqp.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, end.Timeout)
		go ch.logFailure(e) // A slow log must not hold up the shard.
		ch.fail(e)
	case end.Stopped:
	case end.Lost() && (s.queue.Type != topology.Classic || !c.client.wantsCancel):
		// The queue lives on. Clients recover from a lost connection, but few from a cancel.
		reason := "lost contact with " + s.queue.String()
		if end.Err != nil {
			reason += ": " + end.Err.Error()
		}
		c.Close(clients.Disconnect(reason))
	default:
		tell = c.client.wantsCancel
	}
	s.freeTag(tell)
}

// freeTag can tell the client, but only while the tag is still this consumer's. After the
// client's own cancel, it may name the next one.
func (s *consumer) freeTag(tell bool) {
	ch := s.channel
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if s.request == nil || ch.consuming.byTag[s.request.ConsumerTag] != s {
		return
	}
	delete(ch.consuming.byTag, s.request.ConsumerTag)
	if tell && !ch.closed.Load() {
		ch.conn.out.method(ch.number, &amqp.BasicCancel{ConsumerTag: s.request.ConsumerTag, NoWait: true})
	}
}
