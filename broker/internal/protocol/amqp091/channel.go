package amqp091

import (
	"context"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// channel is one AMQP channel. The package's doc says who its owner is.
type channel struct {
	conn   *conn
	number uint16
	// busy says that a worker is the owner. It changes under the lock.
	busy atomic.Bool
	// closed says that nothing more is sent or delivered. It is set under the lock.
	closed atomic.Bool

	// The reader's own.
	listed  bool // In conn.dirty.
	leaving bool // Its close or close-ok has been read.

	// The owner's.
	publisher *publisher // Nil until the first publish.
	lastQueue string

	// Guarded by the connection's lock. Only the owner changes tx, confirms, the
	// prefetch limits and replyTo, so it may read those without.
	backlog   []byte // Frames that wait for the worker.
	tx        *transaction
	confirms  *confirmer
	replyTo   *replyConsumer
	consumers map[string]*consumer   // Those that the client knows by a tag.
	members   map[*consumer]struct{} // Also gets and cancelled ones that still hold messages.
	lastTag   uint64
	unacked   unackedList
	drawing   []*consumer // Have a reserve, and have settled since the last flush.
	settling  settleRun
	prefetch  uint16
	global    globalPrefetch
	tally     tally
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
	c.flushChannels() // The user's limit may need a word with other nodes.
	if err := c.session.OpenChannel(); err != nil {
		return err
	}
	c.live.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channels[number] = &channel{conn: c, number: number}
	c.opened++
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
		err = ch.content(f)
	case ch.publisher.midMessage():
		cause, err = amqp.PeekMethod(f.Payload), ch.publisher.unexpected("method")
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
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.fail(e)
	return nil
}

func (ch *channel) logFailure(e *amqp.Error) {
	ch.conn.server.log.Info("closing AMQP channel", "connection", ch.conn.name, "channel", ch.number, "reason", e.Error())
}

// handleWhileClosing discards all but the end of the closing handshake.
func (ch *channel) handleWhileClosing(f amqp.Frame) {
	id := amqp.PeekMethod(f.Payload)
	if f.Type == amqp.FrameMethod && (id == amqp.ChannelCloseID || id == amqp.ChannelCloseOKID) {
		ch.leave(id == amqp.ChannelCloseID)
	}
}

// send writes a method unless the channel has closed.
func (ch *channel) send(m amqp.Method) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.sendLocked(m)
}

func (ch *channel) sendLocked(m amqp.Method) {
	if !ch.closed.Load() {
		ch.conn.out.method(ch.number, m)
	}
}

// flush sends the shards what the channel's frames have gathered. It is the owner's.
func (ch *channel) flush() {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.drawOnReserves()
	ch.endSettleRun()
	if p := ch.publisher; p != nil {
		p.endBatch()
	}
	c.links.flush()
}

// fail closes the channel from our side. Any goroutine may call it, with the lock.
func (ch *channel) fail(e *amqp.Error) {
	ch.sendLocked(&amqp.ChannelClose{Code: e.Code, Text: e.ReplyText(), Cause: e.Cause})
	ch.detach(queue.RequeueFailed)
}

// close answers channel.close, once the queues know.
func (ch *channel) close() {
	ch.depart().await(ch.conn.ctx, ch.conn.session)
	ch.leave(true)
}

func (ch *channel) depart() departure {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return ch.detach(queue.RequeueFailed)
}

func (ch *channel) leave(answer bool) {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.remove()
	if answer {
		c.out.method(ch.number, &amqp.ChannelCloseOK{})
	}
}

// remove frees a detached channel's number. It is the owner's, with the lock.
func (ch *channel) remove() {
	c := ch.conn
	if c.channels[ch.number] != ch {
		return
	}
	delete(c.channels, ch.number)
	ch.publisher.endMessage()
	ch.tx.dropPublishes(c)
	if ch.replyTo != nil {
		c.server.replies.remove(ch.replyTo)
	}
	if c.past == nil {
		c.past = new(tally)
	}
	c.past.add(&ch.tally)
}

// detach ends the channel's consumers and gives back what they hold, in one
// batch for each shard so that it keeps its order. It needs the lock.
func (ch *channel) detach(outcome queue.Outcome) departure {
	if !ch.closed.Swap(true) {
		// Not at its close-ok, which the client's next channel.open can overtake.
		ch.conn.live.Add(-1)
		ch.conn.session.CloseChannel()
	}
	if len(ch.members) > 1 {
		ch.requeueInOrder(outcome)
	}
	ch.endSettleRun()
	d := make(departure, len(ch.members))
	closings := map[*shard.Link][]shard.Closing{}
	for cons := range ch.members {
		closing := cons.closing(outcome)
		closing.Done = func(reply queue.Reply, _ error) { d <- farewell{cons.queue, reply.Status == queue.Deleting} }
		if remote, ok := cons.feed.(*shard.Consumer); ok {
			closing.Consumer = remote
			closings[cons.link] = append(closings[cons.link], closing)
		} else {
			cons.feed.Close(closing.Seen, closing.Outcome, closing.Done)
		}
		ch.conn.links.add(cons.link)
		cons.retire()
	}
	for link, list := range closings {
		link.Close(list)
	}
	ch.conn.links.flush()
	ch.unacked, ch.global.held = unackedList{}, nil
	return d
}

// departure receives one farewell for each consumer of a detached channel.
type departure chan farewell

type farewell struct {
	queue  *topology.Queue
	doomed bool
}

// await returns once the queues have taken back their messages, and auto-delete
// ones are gone. Both also happen, a moment later, if nobody waits.
func (d departure) await(ctx context.Context, session *core.Session) {
	for range cap(d) {
		select {
		case f := <-d:
			if f.doomed {
				_ = session.Reap(ctx, f.queue) // The shard's leader tries again.
			}
		case <-ctx.Done():
			return
		}
	}
}
