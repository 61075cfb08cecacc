package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/queue/message"
)

// largestKeptHead keeps an idle channel from holding one message's large headers.
const largestKeptHead = 4 << 10

type stage uint8

const (
	wantMethod stage = iota
	wantHeader
	wantBody
)

// publishing puts a channel's messages together from their frames, and gives them to the
// core, whose PublisherSink it is. It belongs to the channel's owner.
type publishing struct {
	channel *channel
	// The owner sets these two under the connection's lock.
	publisher *core.Publisher // Nil until it is needed, which keeps other channels small.
	confirms  *confirmer      // Nil outside confirm mode.

	stage     stage
	mandatory bool
	size      int
	*envelope // Nil until there is a publisher.
}

// envelope is what comes before a body. It is copied into head, because the read buffer may
// move before the body ends.
type envelope struct {
	pieces     core.Assembly // A body of several frames.
	head       []byte
	properties amqp.Properties
	message    message.Message
}

func (p *publishing) unexpected(got string) error {
	switch p.stage {
	case wantMethod:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected method frame, got non method frame instead")
	case wantHeader:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected content header for class 60, got a %s frame instead", got)
	default:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected content body, got a %s frame instead", got)
	}
}

// prepare makes sure that there is a publisher.
func (p *publishing) prepare() {
	if p.publisher == nil {
		c := p.channel.conn
		publisher := c.session.NewPublisher(p)
		c.mu.Lock()
		defer c.mu.Unlock()
		p.publisher, p.envelope = publisher, new(envelope)
	}
}

func (p *publishing) begin(payload []byte) error {
	var m amqp.BasicPublish
	if err := m.Decode(payload); err != nil {
		return err
	}
	if m.Immediate {
		return amqp.Errorf(amqp.NotImplemented, "immediate=true")
	}
	p.prepare()
	p.head = append(append(p.head[:0], m.Exchange...), m.RoutingKey...)
	p.message.Exchange, p.message.RoutingKey = p.head[:len(m.Exchange)], p.head[len(m.Exchange):]
	p.stage, p.mandatory = wantHeader, m.Mandatory
	return p.publisher.Admit(p.channel.conn.ctx)
}

func (p *publishing) content(f amqp.Frame) error {
	switch {
	case f.Type == amqp.FrameHeader && p.stage == wantHeader:
		return p.header(f.Payload)
	case f.Type == amqp.FrameHeader:
		return p.unexpected("header")
	case p.stage == wantBody:
		return p.body(f.Payload)
	}
	return p.unexpected("body")
}

func (p *publishing) header(payload []byte) error {
	size, properties, err := amqp.ParseContentHeader(payload)
	if err != nil {
		return err
	}
	if err := p.channel.conn.session.CheckSize(size); err != nil {
		return err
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

func (p *publishing) body(piece []byte) error {
	if p.pieces.Active() || len(piece) != p.size {
		var err error
		if piece, err = p.gather(piece); piece == nil {
			return err
		}
	}
	p.message.Body = piece
	err := p.publish()
	p.endMessage()
	return err
}

// gather returns the body once its last piece has come, and nil before.
func (p *publishing) gather(piece []byte) ([]byte, error) {
	c, a := p.channel.conn, &p.pieces
	if !a.Active() && len(piece) < p.size {
		if err := a.Begin(c.ctx, c.session, p.size, p.BeforeWaiting); err != nil {
			return nil, err
		}
	}
	if !a.Active() || len(piece) > a.Missing() {
		return nil, amqp.Errorf(amqp.FrameError, "the body is longer than the %d bytes that its content header announced", p.size)
	}
	if err := a.Append(piece); err != nil || a.Missing() > 0 {
		return nil, err
	}
	// An alarm that began meanwhile is waited out first, so that a spooled body stays on disk.
	if err := p.publisher.Admit(c.ctx); err != nil {
		return nil, err
	}
	return a.Bytes(c.ctx, p.BeforeWaiting)
}

func (p *publishing) endMessage() {
	if p.envelope == nil {
		return
	}
	p.stage, p.message.Body = wantMethod, nil
	if p.pieces.Active() {
		p.pieces.End()
	}
	if cap(p.head) > largestKeptHead {
		*p.envelope = envelope{}
	}
}

func (p *publishing) publish() error {
	ch := p.channel
	if string(p.properties.Text(amqp.ReplyTo)) == replyQueue {
		if err := ch.consuming.replyTo.address(&p.properties); err != nil {
			return err
		}
	}
	if ch.tx != nil {
		return ch.tx.Publish(ch.conn.ctx, &p.message, &p.properties, p.mandatory)
	}
	var tag uint64
	if p.confirms != nil {
		tag = p.confirms.last.Add(1)
	}
	return p.publisher.Publish(ch.conn.ctx, &p.message, &p.properties, p.mandatory, tag)
}

// Confirm implements core.PublisherSink.
func (p *publishing) Confirm(runs []core.Run) {
	c := p.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.channel.closed.Load() {
		return
	}
	b := c.out.buffer()
	for _, run := range runs {
		*b = p.confirms.appendAnswers(*b, p.channel.number, run)
	}
	c.out.wake()
}

// Return implements core.PublisherSink.
func (p *publishing) Return(m *message.Message) {
	ch, c := p.channel, p.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.closed.Load() {
		return
	}
	b := c.out.bufferFor(m.Body)
	*b = amqp.AppendMethod(*b, ch.number, &amqp.BasicReturn{
		Code: amqp.NoRoute, Text: amqp.NoRoute.String(), Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
	})
	*b = amqp.AppendContent(*b, ch.number, m.Properties, m.Body, c.client.frameMax)
	c.out.wake()
}

// BeforeWaiting implements core.PublisherSink.
func (p *publishing) BeforeWaiting() { p.channel.worker.beforeWaiting() }
