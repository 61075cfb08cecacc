package amqp091

import (
	"math"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
)

// maxBacklog bounds the frames that wait for a connection's workers. Past it,
// or past a small buffer while the budget is short, the socket is not read.
const maxBacklog = 1 << 20

// worker decides who owns a channel, and runs the goroutine that does so while one of the
// channel's methods may wait.
type worker struct {
	channel *channel
	// busy says that the goroutine is the owner. It changes under the connection's lock.
	busy    atomic.Bool
	backlog []byte // The frames that wait for it, under the same lock.

	// The reader's own.
	listed  bool // The channel is in conn.dirty.
	leaving bool // Its close or close-ok has been read.
}

// accept handles a frame on the reader if it can, or else leaves it to a worker.
func (w *worker) accept(f amqp.Frame) error {
	quick := true
	if f.Type == amqp.FrameMethod {
		switch amqp.PeekMethod(f.Payload) {
		case amqp.BasicPublishID, amqp.BasicAckID, amqp.BasicNackID, amqp.BasicRejectID:
		case amqp.BasicGetID:
			if quick = false; !w.busy.Load() && w.channel.consuming.getNow(f.Payload) {
				w.list()
				return nil
			}
		case amqp.ChannelCloseID, amqp.ChannelCloseOKID:
			w.leaving, quick = true, false
		default:
			quick = false
		}
	}
	if !quick || w.busy.Load() {
		return w.postpone(f)
	}
	w.list()
	return w.channel.handle(f)
}

// list has the reader flush the channel before it reads again.
func (w *worker) list() {
	if !w.listed {
		w.listed, w.channel.conn.dirty = true, append(w.channel.conn.dirty, w.channel)
	}
}

func (w *worker) postpone(f amqp.Frame) error {
	c := w.channel.conn
	c.flushChannels()
	c.mu.Lock()
	defer c.mu.Unlock()
	for (c.backlog > maxBacklog || c.backlog > smallBuffer && c.backlogMemory.Pool.Over()) && c.ctx.Err() == nil {
		c.Listening.Store(c.out.congested()) // Then it is the client that holds things up.
		c.changed.Wait()
	}
	c.Listening.Store(false)
	if c.ctx.Err() != nil {
		return errAborted
	}
	w.backlog = f.Append(w.backlog)
	c.backlog += len(f.Payload) + amqp.FrameOverhead
	c.backlogMemory.Set(counted(c.backlog))
	if !w.busy.Swap(true) {
		c.workers.Go(w.work)
	}
	return nil
}

// work owns the channel until its backlog is empty.
func (w *worker) work() {
	c := w.channel.conn
	defer c.surviveBug()
	for frames := w.takeBacklog(0); frames != nil; frames = w.takeBacklog(len(frames)) {
		for rest := frames; len(rest) > 0; {
			f, size, err := amqp.CutFrame(rest, math.MaxInt32)
			if c.awaitRoom(); err == nil {
				err = c.ctx.Err()
			}
			if err == nil {
				err = w.channel.handle(f)
			}
			if err != nil {
				w.channel.flush()
				c.abort(err)
				return
			}
			rest = rest[size:]
		}
		w.channel.flush()
	}
}

// takeBacklog returns the waiting frames, or else hands the channel back to the reader.
func (w *worker) takeBacklog(handled int) (frames []byte) {
	c := w.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backlog -= handled
	c.backlogMemory.Set(counted(c.backlog))
	frames, w.backlog = w.backlog, nil
	w.busy.Store(frames != nil)
	c.changed.Broadcast()
	return frames
}

// beforeWaiting flushes all that the owner has gathered, for other channels too.
func (w *worker) beforeWaiting() {
	if !w.busy.Load() {
		w.channel.conn.flushChannels()
		w.list() // Its frame is not finished.
		return
	}
	w.channel.flush()
}
