package amqp091

import (
	"math"

	"github.com/warrenmq/warren/amqp"
)

// maxBacklog bounds the frames that wait for a connection's workers. Past it,
// the socket is not read.
const maxBacklog = 1 << 20

// accept handles a frame on the reader if it can, or else leaves it to a worker.
func (ch *channel) accept(f amqp.Frame) error {
	quick := true
	if f.Type == amqp.FrameMethod {
		switch amqp.PeekMethod(f.Payload) {
		case amqp.BasicPublishID, amqp.BasicAckID, amqp.BasicNackID, amqp.BasicRejectID:
		case amqp.ChannelCloseID, amqp.ChannelCloseOKID:
			ch.leaving, quick = true, false
		default:
			quick = false
		}
	}
	if !quick || ch.busy.Load() {
		return ch.postpone(f)
	}
	if !ch.listed {
		ch.listed = true
		ch.conn.dirty = append(ch.conn.dirty, ch)
	}
	return ch.handle(f)
}

func (ch *channel) postpone(f amqp.Frame) error {
	c := ch.conn
	c.flushChannels()
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.backlog > maxBacklog && c.ctx.Err() == nil {
		c.listening.Store(c.out.congested()) // Then it is the client that holds things up.
		c.changed.Wait()
	}
	c.listening.Store(false)
	if c.ctx.Err() != nil {
		return errAborted
	}
	ch.backlog = f.Append(ch.backlog)
	c.backlog += len(f.Payload) + amqp.FrameOverhead
	if !ch.busy.Swap(true) {
		c.workers.Go(ch.work)
	}
	return nil
}

// work owns the channel until its backlog is empty.
func (ch *channel) work() {
	c := ch.conn
	defer c.survivePanic()
	for frames := ch.takeBacklog(0); frames != nil; frames = ch.takeBacklog(len(frames)) {
		for rest := frames; len(rest) > 0; {
			f, size, err := amqp.CutFrame(rest, math.MaxInt32)
			if c.awaitRoom(); err == nil {
				err = c.ctx.Err()
			}
			if err == nil {
				err = ch.handle(f)
			}
			if err != nil {
				ch.flush()
				c.abort(err)
				return
			}
			rest = rest[size:]
		}
		ch.flush()
	}
}

// takeBacklog returns the waiting frames, or else hands the channel back to the reader.
func (ch *channel) takeBacklog(handled int) (frames []byte) {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backlog -= handled
	frames, ch.backlog = ch.backlog, nil
	ch.busy.Store(frames != nil)
	c.changed.Broadcast()
	return frames
}

// beforeWaiting flushes all that the owner has gathered, for other channels too.
func (ch *channel) beforeWaiting() {
	if !ch.busy.Load() {
		ch.conn.flushChannels()
		ch.listed, ch.conn.dirty = true, append(ch.conn.dirty, ch) // Its frame is not finished.
		return
	}
	ch.flush()
}

// awaitShards takes as many answers as the channel has room for, and stops at the first
// that is an error. Only a worker may wait like this.
func (c *conn) awaitShards(answers <-chan error) error {
	for range cap(answers) {
		select {
		case err := <-answers:
			if err != nil {
				return err
			}
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	return nil
}
