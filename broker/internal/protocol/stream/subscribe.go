package stream

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue"
)

// maxPropertyBytes bounds a subscription's properties, which hold its filter values.
const maxPropertyBytes = 64 << 10

// subscription is a reader of a stream. Its shard knows it as a consumer that gets
// no deliveries, which is how it is counted, elected, and told of the stream's end.
type subscription struct {
	conn       *conn
	id         uint8
	stream     *topology.Queue
	properties map[string]string
	start      queue.Start
	filter     *queue.Filter
	single     bool
	consumer   *shard.Consumer
	ctx        context.Context
	end        context.CancelFunc
	credited   chan struct{} // Holds a token when credit has been added.

	// The rest is guarded by conn.mu.
	lost      bool
	credit    int64
	next      uint64 // The offset after the last chunk that was sent.
	committed committed
	delivered uint64
	turn      turn
}

// start reads an offset specification, and reports whether it names a place.
func (r *request) start() (queue.Start, bool) {
	switch r.U16() {
	case streamwire.OffsetFirst:
		return queue.Start{From: queue.FromFirst}, true
	case streamwire.OffsetLast:
		return queue.Start{From: queue.FromLast}, true
	case streamwire.OffsetNext:
		return queue.Start{From: queue.FromNext}, true
	case streamwire.OffsetAbsolute:
		return queue.Start{From: queue.FromOffset, Value: int64(min(r.U64(), math.MaxInt64))}, true
	case streamwire.OffsetTime:
		return queue.Start{From: queue.FromTime, Value: int64(r.U64())}, true
	default:
		return queue.Start{}, false
	}
}

func (c *conn) subscribe(r *request) error {
	s := &subscription{conn: c, id: r.U8(), credited: make(chan struct{}, 1), properties: map[string]string{}}
	name := r.Text()
	start, named := r.start()
	s.start, s.credit = start, int64(r.U16())
	size := len(r.Rest)
	if size > 0 && named {
		s.properties = r.Properties()
	}
	var err error
	switch {
	case r.Short:
		return r.err()
	case !named:
		err = invalid("unknown type of offset")
	case size > maxPropertyBytes:
		err = invalid("a subscription's properties have at most %d bytes", maxPropertyBytes)
	default:
		s.stream, err = c.findStream(name, core.Read)
	}
	if err == nil {
		err = s.begin(r)
	}
	if err != nil {
		c.send(r.response(c.codeOf(r, err)))
	}
	return nil
}

// begin answers the request if it succeeds.
func (s *subscription) begin(r *request) error {
	c := s.conn
	if c.findSubscription(s.id) != nil {
		return codeError(streamwire.CodeSubscriptionExists)
	}
	candidacy, err := s.readProperties()
	if err != nil {
		return err
	}
	s.ctx, s.end = context.WithCancel(c.ctx)
	s.turn = newTurn()
	s.consumer = c.server.Core.Link(s.stream).NewConsumer(s)
	s.consumer.OnActive = s.setActive
	s.consumer.Consume(core.Ref(s.stream), &queue.Subscription{NoAck: true, Candidacy: candidacy}, func(reply queue.Reply, err error) {
		if err != nil || reply.Status != queue.OK {
			s.lose()
		}
	})
	offset, err := s.seek(s.start)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && s.lost {
		err = codeError(streamwire.CodeStreamUnavailable)
	}
	if err != nil {
		s.closeLocked()
		return err
	}
	c.subscriptions[s.id], s.next = s, offset
	c.sendLocked(r.response(streamwire.CodeOK))
	c.pumps.Go(func() {
		c.guard(func() error {
			if s.single {
				return s.takeTurns()
			}
			return s.deliver(s.ctx, offset)
		})
	})
	return nil
}

func (s *subscription) readProperties() (candidacy queue.Candidacy, err error) {
	var values []string
	for name, value := range s.properties {
		if strings.HasPrefix(name, "filter.") {
			values = append(values, value)
		}
	}
	if len(values) > 0 {
		s.filter = queue.NewFilter(values, s.properties["match-unfiltered"] == "true")
	}
	if s.single = s.properties["single-active-consumer"] == "true"; !s.single {
		return candidacy, nil
	}
	if candidacy.Name = s.properties["name"]; candidacy.Name == "" || len(candidacy.Name) > maxName {
		return candidacy, invalid("a single active consumer needs the property name, of at most %d bytes", maxName)
	}
	if super, given := s.properties["super-stream"]; given {
		partitions, _ := s.conn.session.Partitions(super)
		candidacy.Partition = uint32(max(0, slices.Index(partitions, s.stream.Name)))
	}
	return candidacy, nil
}

// seek goes through the shard's log, so it counts all that has been confirmed.
func (s *subscription) seek(start queue.Start) (uint64, error) {
	if s.conn.client.wantsCommitted.Load() {
		s.refreshCommitted()
	}
	reply, err := s.conn.call(s.ctx, s.stream, func(b *queue.Batch, id queue.RequestID) { b.Seek(id, s.stream.ID, start) })
	return reply.Count, err
}

// Deliver implements shard.Receiver. Chunks come from a replica instead.
func (s *subscription) Deliver(*queue.Event) {}

// Flush implements shard.Receiver.
func (s *subscription) Flush() {}

// Ended implements shard.Receiver.
func (s *subscription) Ended(shard.End) { s.lose() }

func (s *subscription) setActive(active bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if active {
		s.turn.begin(s.ctx)
	} else {
		s.turn.end()
	}
}

// loseLocked ends a subscription whose stream is deleted or out of reach.
func (s *subscription) loseLocked() {
	if s.lost = true; s.conn.subscriptions[s.id] == s {
		s.conn.dropStreamLocked(s.stream.ID)
	}
}

func (s *subscription) lose() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.loseLocked()
}

func (s *subscription) closeLocked() {
	s.end()
	delete(s.conn.subscriptions, s.id)
	s.consumer.Close(0, queue.Requeue, nil)
	s.consumer.Link().Flush()
}

func (c *conn) findSubscription(id uint8) *subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.subscriptions[id]
}

func (c *conn) unsubscribe(r *request) error {
	id := r.U8()
	if r.Short {
		return r.err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := streamwire.CodeNoSubscription
	if s := c.subscriptions[id]; s != nil {
		outcome = streamwire.CodeOK
		s.closeLocked()
	}
	c.sendLocked(r.response(outcome))
	return nil
}

func (c *conn) credit(r *request) error {
	id, credit := r.U8(), r.U16()
	if r.Short {
		return r.err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.subscriptions[id]
	if s == nil {
		c.sendLocked(streamwire.NewFrame(streamwire.KeyCredit | streamwire.ResponseBit).Code(streamwire.CodeNoSubscription).U8(id))
		return nil
	}
	s.credit += int64(credit)
	select {
	case s.credited <- struct{}{}:
	default:
	}
	return nil
}
