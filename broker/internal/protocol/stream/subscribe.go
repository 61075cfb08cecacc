package stream

import (
	"context"
	"math"
	"strings"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
)

// maxPropertyBytes bounds a subscription's properties, which hold its filter values.
const maxPropertyBytes = 64 << 10

// subscription is a client's reader of a stream.
type subscription struct {
	conn       *conn
	id         uint8
	stream     *topology.Queue
	properties map[string]string
	start      wire.Start
	filter     *format.Filter
	single     bool
	attachment *core.Attachment
	ctx        context.Context
	end        context.CancelFunc
	credited   wake.Signal // Holds a token when credit has been added.

	// The rest is guarded by conn.mu.
	lost      bool
	credit    int64
	next      uint64 // The offset after the last chunk that was sent.
	committed committed
	delivered uint64
	election  election
}

// start reads an offset specification, and reports whether it names a place.
func (r *request) start() (wire.Start, bool) {
	switch r.U16() {
	case streamwire.OffsetFirst:
		return wire.Start{From: wire.FromFirst}, true
	case streamwire.OffsetLast:
		return wire.Start{From: wire.FromLast}, true
	case streamwire.OffsetNext:
		return wire.Start{From: wire.FromNext}, true
	case streamwire.OffsetAbsolute:
		return wire.Start{From: wire.FromOffset, Value: int64(min(r.U64(), math.MaxInt64))}, true
	case streamwire.OffsetTime:
		return wire.Start{From: wire.FromTime, Value: int64(r.U64())}, true
	default:
		return wire.Start{}, false
	}
}

func (c *conn) subscribe(r *request) error {
	s := &subscription{conn: c, id: r.U8(), credited: wake.NewSignal(), properties: map[string]string{}}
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
		s.stream, err = c.session.Stream(name, core.Read)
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
	if err := s.readProperties(); err != nil {
		return err
	}
	s.ctx, s.end = context.WithCancel(c.ctx)
	options := core.AttachOptions{OnActive: s.setActive, OnLost: s.lose}
	if s.single {
		s.election = newElection()
		options.Election, options.SuperStream = s.properties["name"], s.properties["super-stream"]
	}
	s.attachment = c.session.Attach(s.stream, options)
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
				return s.followElection()
			}
			return s.deliver(s.ctx, offset)
		})
	})
	return nil
}

func (s *subscription) readProperties() error {
	var values []string
	for name, value := range s.properties {
		if strings.HasPrefix(name, "filter.") {
			values = append(values, value)
		}
	}
	if len(values) > 0 {
		s.filter = format.NewFilter(values, s.properties["match-unfiltered"] == "true")
	}
	s.single = s.properties["single-active-consumer"] == "true"
	if name := s.properties["name"]; s.single && (name == "" || len(name) > maxName) {
		return invalid("a single active consumer needs the property name, of at most %d bytes", maxName)
	}
	return nil
}

func (s *subscription) seek(start wire.Start) (uint64, error) {
	if s.conn.client.wantsCommitted.Load() {
		s.refreshCommitted() // Its answer comes before that of the seek, and so before the first chunk.
	}
	return s.attachment.Seek(s.ctx, start)
}

// lose ends a subscription whose stream is deleted or out of reach.
func (s *subscription) lose() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.lost = true; s.conn.subscriptions[s.id] == s {
		s.conn.dropStreamLocked(s.stream.ID)
	}
}

func (s *subscription) closeLocked() {
	s.end()
	delete(s.conn.subscriptions, s.id)
	s.attachment.Close()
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
	s.credited.Raise()
	return nil
}
