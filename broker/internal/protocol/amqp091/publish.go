package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

const (
	// maxStaged bounds a connection's unfinished messages and uncommitted
	// publishes together, unless two of the largest messages are more.
	maxStaged = 256 << 20
	// largestKeptHead keeps an idle channel from holding one message's large headers.
	largestKeptHead = 4 << 10
)

type stage uint8

const (
	wantMethod stage = iota
	wantHeader
	wantBody
)

// publisher puts a channel's messages together and sends them on. It belongs to
// the channel's owner.
type publisher struct {
	channel *channel
	router  *core.Router
	client  shard.Publisher

	stage      stage
	mandatory  bool
	head       []byte // Exchange, key and properties: the read buffer may move before the body ends.
	properties amqp.Properties
	message    queue.Message
	size       int
	pieces     *[]byte // A body of several frames, so far.

	// Since the last flush.
	admitted bool // No alarm was raised, and the node had its lease.
	links    linkSet
	tally    publishTally
	exchange exchangeTally
}

func (p *publisher) midMessage() bool { return p != nil && p.stage != wantMethod }

func (p *publisher) unexpected(got string) error {
	switch {
	case !p.midMessage():
		return amqp.Errorf(amqp.UnexpectedFrame, "expected method frame, got non method frame instead")
	case p.stage == wantHeader:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected content header for class 60, got a %s frame instead", got)
	}
	return amqp.Errorf(amqp.UnexpectedFrame, "expected content body, got a %s frame instead", got)
}

func (ch *channel) beginPublish(payload []byte) error {
	var m amqp.BasicPublish
	if err := m.Decode(payload); err != nil {
		return err
	}
	if m.Immediate {
		return amqp.Errorf(amqp.NotImplemented, "immediate=true")
	}
	p := ch.publisher
	if p == nil {
		p = &publisher{channel: ch, router: ch.conn.session.NewRouter(), client: shard.Publisher{Confirm: ch.confirmed}}
		ch.publisher = p
	}
	p.head = append(append(p.head[:0], m.Exchange...), m.RoutingKey...)
	p.message.Exchange, p.message.RoutingKey = p.head[:len(m.Exchange)], p.head[len(m.Exchange):]
	p.stage, p.mandatory = wantHeader, m.Mandatory
	return p.admit()
}

// admit holds the publisher while the node must not take messages.
func (p *publisher) admit() error {
	if p.admitted {
		return nil
	}
	c := p.channel.conn
	for s := c.server; s.alarm.current.Load() != nil || !s.lease.Current(); {
		p.channel.beforeWaiting()
		if err := c.outwaitAlarm(); err != nil {
			return err
		}
		if s.lease.AwaitCurrent(c.ctx) != nil {
			return errIsolated()
		}
	}
	p.admitted = true
	return nil
}

func (ch *channel) content(f amqp.Frame) error {
	p := ch.publisher
	switch {
	case f.Type == amqp.FrameHeader && p != nil && p.stage == wantHeader:
		return p.header(f.Payload)
	case f.Type == amqp.FrameHeader:
		return p.unexpected("header")
	case p != nil && p.stage == wantBody:
		return p.body(f.Payload)
	}
	return p.unexpected("body")
}

func (p *publisher) header(payload []byte) error {
	size, properties, err := amqp.ParseContentHeader(payload)
	if err != nil {
		return err
	}
	if limit := p.channel.conn.server.settings.Protocol.MaxMessageSize; size > uint64(limit) {
		return amqp.Errorf(amqp.PreconditionFailed, "message size %d is larger than configured max size %d", size, limit)
	}
	at := len(p.head)
	p.head = append(p.head, properties...)
	if err := p.properties.Parse(p.head[at:]); err != nil {
		return err
	}
	if p.stage, p.size = wantBody, int(size); size == 0 {
		return p.body(nil)
	}
	return nil
}

func (p *publisher) body(piece []byte) error {
	if p.pieces != nil || len(piece) < p.size {
		c := p.channel.conn
		if p.pieces == nil {
			p.pieces = c.server.buffers.borrow()
		}
		*p.pieces = append(*p.pieces, piece...)
		if err := c.stage(len(piece)); err != nil {
			return err
		}
		piece = *p.pieces
	}
	switch {
	case len(piece) < p.size:
		return nil
	case len(piece) > p.size:
		return amqp.Errorf(amqp.FrameError, "the body is longer than the %d bytes that its content header announced", p.size)
	}
	p.message.Body = piece
	err := p.publish()
	p.endMessage()
	return err
}

func (c *conn) stage(bytes int) error {
	limit := max(maxStaged, 2*c.server.settings.Protocol.MaxMessageSize)
	if c.staged.Add(int64(bytes)) > limit {
		return amqp.Errorf(amqp.ResourceError, "unfinished messages and uncommitted transactions exceed the connection's limit of %d bytes", limit)
	}
	return nil
}

func (p *publisher) endMessage() {
	if p == nil {
		return
	}
	p.stage, p.message.Body = wantMethod, nil
	if p.pieces != nil {
		c := p.channel.conn
		c.staged.Add(-int64(len(*p.pieces)))
		c.server.buffers.giveBack(p.pieces)
		p.pieces = nil
	}
	if cap(p.head) > largestKeptHead {
		p.head, p.properties, p.message = nil, amqp.Properties{}, queue.Message{}
	}
}

// publish routes a whole message.
func (p *publisher) publish() error {
	ch, m := p.channel, &p.message
	if err := p.admit(); err != nil {
		return err
	}
	if string(p.properties.Text(amqp.ReplyTo)) == replyQueue {
		if err := ch.addressReply(&p.properties); err != nil {
			return err
		}
	}
	route, err := p.router.Route(m.Exchange, m.RoutingKey, &p.properties)
	if err != nil {
		return err
	}
	if err := ch.conn.session.Describe(m, &p.properties); err != nil {
		return err
	}
	if route.HasBCC {
		core.HideBCC(m, &p.properties)
	}
	p.count(route.Queues + len(route.Replies))
	if ch.tx != nil {
		return ch.tx.stage(ch.conn, route, m, p.mandatory)
	}
	var tag uint64
	if ch.confirms != nil {
		tag = ch.nextConfirmTag(len(route.Targets))
	}
	return p.dispatch(route, m, p.mandatory, tag)
}

// dispatch sends a routed message on. Each target answers tag, unless it is 0.
func (p *publisher) dispatch(route *core.Route, m *queue.Message, mandatory bool, tag uint64) error {
	ch := p.channel
	ch.conn.server.core.Reply(ch.conn.client.vhost, route.Replies, m)
	if len(route.Targets) == 0 {
		ch.unqueued(m, mandatory && len(route.Replies) == 0, tag)
		return nil
	}
	var full linkSet
	for i := range route.Targets {
		target := &route.Targets[i]
		p.links.add(target.Link)
		if target.Link.Publish(&p.client, tag, target.Refs, m) {
			full.add(target.Link)
		}
	}
	for _, link := range full {
		if err := p.awaitCredit(link); err != nil {
			return err
		}
	}
	return nil
}

func (p *publisher) awaitCredit(link *shard.Link) error {
	c := p.channel.conn
	p.channel.beforeWaiting()
	c.throttled.Add(1)
	defer c.throttled.Add(-1)
	return link.Wait(c.ctx, &p.client)
}

// unqueued answers a publish that no shard will.
func (ch *channel) unqueued(m *queue.Message, returned bool, tag uint64) {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.closed.Load() {
		return
	}
	if returned {
		b := c.out.buffer()
		*b = amqp.AppendMethod(*b, ch.number, &amqp.BasicReturn{
			Code: amqp.NoRoute, Text: amqp.NoRoute.String(), Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
		*b = amqp.AppendContent(*b, ch.number, m.Properties, m.Body, c.client.frameMax)
	}
	if tag != 0 && ch.confirms != nil {
		ch.answerPublishes(shard.Run{First: tag, Last: tag, OK: true})
	}
	c.out.wake()
}

func (p *publisher) count(destinations int) {
	t := &p.tally
	t.Published++
	t.Routed += uint64(destinations)
	t.observeSize(p.size)
	if p.channel.confirms != nil {
		t.Confirmable++
	}
	if destinations == 0 && p.mandatory {
		t.Returned++
	} else if destinations == 0 {
		t.Dropped++
	}
	p.exchange.count(p.channel.conn, p.message.Exchange, destinations)
}

// endBatch flushes the links and makes the counts visible. It needs the lock.
func (p *publisher) endBatch() {
	p.admitted = false
	p.links.flush()
	if p.tally.Published > 0 {
		p.channel.tally.publishTally.add(&p.tally)
		p.tally = publishTally{}
		p.exchange.flush()
	}
}
