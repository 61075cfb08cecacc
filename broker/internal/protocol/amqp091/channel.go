package amqp091

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/queue/wire"
)

// channel is one AMQP channel. It passes each method to the part that deals with it, and
// closes. The package's doc says who its owner is.
type channel struct {
	conn   *conn
	number uint16
	// closed says that the channel takes no more requests.
	closed atomic.Bool

	worker     worker
	declaring  declaring
	publishing publishing
	consuming  consuming
	// tx is nil outside transaction mode. The owner sets it, under the connection's lock.
	tx *core.Transaction
}

// openChannel handles a frame for a channel that is not open.
func (c *conn) openChannel(f amqp.Frame) error {
	var id amqp.MethodID
	if f.Type == amqp.FrameMethod {
		m, err := amqp.DecodeMethod(f.Payload)
		if err != nil {
			return err
		}
		id = m.ID()
	}
	switch id {
	case amqp.ChannelOpenID:
		return blame(id, c.addChannel(f.Channel))
	case amqp.ChannelCloseOKID:
		return nil // Both sides closed at once.
	default:
		return blame(id, amqp.Errorf(amqp.ChannelError, "expected 'channel.open'"))
	}
}

func (c *conn) addChannel(number uint16) error {
	if limit, open := int32(c.client.channelMax), c.live.Load(); limit > 0 && open >= limit {
		return amqp.Errorf(amqp.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", open, limit)
	}
	c.flushChannels() // Checking the user's limit may mean waiting for other nodes.
	if err := c.session.OpenChannel(); err != nil {
		return err
	}
	c.live.Add(1)
	ch := &channel{conn: c, number: number}
	ch.worker.channel, ch.declaring.channel, ch.publishing.channel = ch, ch, ch
	ch.consuming = consuming{channel: ch, subscriber: c.session.NewSubscriber()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channels[number] = ch
	c.out.stage(number, &amqp.ChannelOpenOK{})
	return nil
}

// handle carries out one frame. Only an error that ends the connection is returned.
func (ch *channel) handle(f amqp.Frame) error {
	if ch.closed.Load() {
		ch.handleWhileClosing(f)
		return nil
	}
	var err error
	cause := amqp.BasicPublishID
	switch {
	case f.Type != amqp.FrameMethod:
		err = ch.publishing.content(f)
	case ch.publishing.stage != wantMethod:
		cause, err = amqp.PeekMethod(f.Payload), ch.publishing.unexpected("method")
	default:
		cause = amqp.PeekMethod(f.Payload)
		err = ch.method(cause, f.Payload)
	}
	if err == nil {
		return nil
	}
	if ch.conn.ctx.Err() != nil {
		return errAborted
	}
	e := asProtocolError(blame(cause, err))
	if e.ClosesConnection() {
		return e
	}
	ch.flush()
	ch.logFailure(e)
	ch.fail(e)
	return nil
}

func (ch *channel) logFailure(e *amqp.Error) {
	ch.conn.server.log.Info("closing AMQP channel", "connection", ch.conn.Name, "channel", ch.number, "reason", e.Error())
}

// handleWhileClosing discards all but the end of the closing handshake.
func (ch *channel) handleWhileClosing(f amqp.Frame) {
	id := amqp.PeekMethod(f.Payload)
	if f.Type == amqp.FrameMethod && (id == amqp.ChannelCloseID || id == amqp.ChannelCloseOKID) {
		ch.detach(wire.RequeueFailed) // The goroutine that fails the channel may not have got that far.
		ch.remove(id == amqp.ChannelCloseID)
	}
}

// send writes a method unless the channel has closed.
func (ch *channel) send(m amqp.Method) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if !ch.closed.Load() {
		ch.conn.out.method(ch.number, m)
	}
}

// flush sends the shards what the channel's frames have gathered. It is the owner's.
func (ch *channel) flush() {
	// The acks go first, so that they share a batch, and its fsync, with the publishes.
	ch.consuming.subscriber.Flush()
	if p := ch.publishing.publisher; p != nil {
		p.Flush()
	}
	if ch.worker.busy.Load() {
		ch.conn.wakeWriter() // Otherwise this is the reader, which writes next.
	}
}

// fail closes the channel from our side. Any goroutine may call it.
func (ch *channel) fail(e *amqp.Error) {
	if !ch.refuseRequests() {
		return
	}
	ch.detach(wire.RequeueFailed)
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels[ch.number] == ch {
		c.out.method(ch.number, &amqp.ChannelClose{Code: e.Code, Text: e.ReplyText(), Cause: e.Cause})
	}
}

// refuseRequests reports whether the channel was open until now. It stops counting here, and
// not at its close-ok, which the client's next channel.open can overtake.
func (ch *channel) refuseRequests() (first bool) {
	if first = !ch.closed.Swap(true); first {
		ch.conn.live.Add(-1)
		ch.conn.session.CloseChannel()
	}
	return first
}

// detach ends the channel's confirms and consumers, and gives back what those hold.
func (ch *channel) detach(outcome wire.Outcome) core.Departure {
	ch.refuseRequests()
	return ch.consuming.subscriber.Close(outcome)
}

// remove frees a detached channel's number, and keeps its counts. It is the owner's.
func (ch *channel) remove(answer bool) {
	if ch.publishing.endMessage(); ch.tx != nil {
		ch.tx.Rollback()
	}
	c, counts := ch.conn, ch.counts()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels[ch.number] == ch {
		delete(c.channels, ch.number)
		if c.past == nil {
			c.past = new(clients.Counts)
		}
		c.past.Add(&counts)
	}
	if answer {
		c.out.method(ch.number, &amqp.ChannelCloseOK{})
	}
}

func (ch *channel) counts() clients.Counts {
	counts := clients.Counts{Deliveries: ch.consuming.subscriber.State().Counts}
	ch.conn.mu.Lock()
	p := ch.publishing.publisher
	ch.conn.mu.Unlock()
	if p != nil {
		p.Count(&counts.PublishCounts)
	}
	return counts
}
