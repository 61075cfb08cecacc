package amqp091

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/budget"
)

// maxWaitingReplies bounds the output that a client's own requests have caused
// and that it has not read. Past it, its requests are not read either.
const maxWaitingReplies = 4 << 20

// largestReaderWrite keeps a reader from leaving its socket unread for long.
const largestReaderWrite = 32 << 10

// output is the frames that wait for the socket. The connection's lock guards it.
type output struct {
	conn     *conn
	waiting  *[]byte // Nil when there is nothing.
	borrowed int64   // What its room took from the budget.
	// delivered and direct are the parts of waiting that consumers' credit and
	// maxWaitingDirect bound. The rest is replies, of which got is the messages of gets.
	delivered, direct, got int
	// replies counts what the core does not, once waiting is no longer small.
	replies budget.Account
	// carried lists the consumers that have deliveries in waiting.
	carried []*consumer
	queued  spooledWrites // They come before waiting.
	// current is the writer's own: the write that is under way.
	current write
	scratch []byte // For the properties of a delivery.
	writing bool
	broken  bool // The client is gone, so what waits is never written.
	sealed  bool // The connection's last frame has been added.
}

// buffer returns where to append frames. Call wake afterwards.
func (o *output) buffer() *[]byte {
	if o.waiting == nil {
		o.waiting, o.borrowed = o.conn.server.buffers.borrow()
	}
	return o.waiting
}

// bufferFor is buffer for a message. A large one would otherwise be copied again and again as
// the buffer grows frame by frame.
func (o *output) bufferFor(body []byte) *[]byte {
	b := o.buffer()
	if len(body) > largeReadSize {
		*b = slices.Grow(*b, len(body)+(len(body)/o.conn.client.frameMax+1)*amqp.FrameOverhead+smallBuffer)
	}
	return b
}

func (o *output) add(frames []byte) {
	if !o.sealed {
		b := o.buffer()
		*b = append(*b, frames...)
		o.wake()
	}
}

func (o *output) stage(channel uint16, m amqp.Method) {
	if !o.sealed {
		b := o.buffer()
		*b = amqp.AppendMethod(*b, channel, m)
	}
}

func (o *output) method(channel uint16, m amqp.Method) {
	o.stage(channel, m)
	o.wake()
}

func (o *output) wake() {
	if o.waiting == nil {
		return
	}
	if o.spoolIfCrowded(); !o.writing {
		o.writing = true
		go o.conn.write()
	}
}

func (o *output) waitingReplies() int {
	if o.waiting == nil {
		return 0
	}
	return len(*o.waiting) - o.delivered - o.direct
}

func (o *output) congested() bool { return o.waitingReplies()+o.queued.replies > maxWaitingReplies }

// send is for the reader: it adds a method on channel 0, to be written by writeNow.
func (c *conn) send(m amqp.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.stage(0, m)
}

func (c *conn) wakeWriter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.wake()
}

// writeNow writes what has been staged. If the socket takes it at once, which is
// usual, that saves a writer and the wake-up of a thread.
func (c *conn) writeNow() {
	c.mu.Lock()
	idle := c.out.waiting != nil && !c.out.writing
	c.out.writing = c.out.writing || idle
	c.out.spoolIfCrowded()
	c.mu.Unlock()
	if !idle {
		return
	}
	w, done := c.takeOutput(), 0
	if w != nil && w.saved == nil && len(*w.frames) <= largestReaderWrite {
		if done = c.direct.TryWrite(*w.frames); done == len(*w.frames) {
			c.wrote(w, done, nil, 0)
			w, done = c.takeOutput(), 0
		}
	}
	if w != nil {
		go c.writeFrom(w, done)
	}
}

func (c *conn) awaitRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.out.congested() && c.ctx.Err() == nil {
		c.changed.Wait()
	}
}

// write is the writer. All that gathers during one write goes out in the next.
func (c *conn) write() { c.writeFrom(c.takeOutput(), 0) }

// writeFrom starts with w, of which the first done bytes are written already.
func (c *conn) writeFrom(w *write, done int) {
	defer c.surviveBug()
	for ; w != nil; w, done = c.takeOutput(), 0 {
		began := time.Now()
		n, err := c.transmit(w, done)
		c.wrote(w, done+n, err, time.Since(began))
	}
}

// transmit and wrote each survive a bug by themselves, because the writer must go on until
// it has no output left. The end of the connection waits for that, and so does a node that stops.
func (c *conn) transmit(w *write, done int) (n int, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = c.bug(fault)
		}
	}()
	return w.send(c, done)
}

func (c *conn) takeOutput() *write {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.out
	c.changed.Broadcast()
	for o.spoolIfCrowded(); ; {
		w := o.queued.pop()
		if w == nil && o.waiting != nil {
			w = &o.current
			o.cut(w)
		}
		switch {
		case w == nil:
			o.writing = false
			return nil
		case !o.broken:
			for i, consumer := range w.consumers {
				consumer.taken = w.progress[i].Through
			}
			return w
		case w.saved != nil:
			go w.release(c.server)
		default:
			w.release(c.server)
		}
	}
}

func (c *conn) wrote(w *write, n int, err error, took time.Duration) {
	defer c.surviveBug()
	defer w.release(c.server)
	c.BytesOut.Add(uint64(n))
	if err != nil {
		c.mu.Lock()
		c.out.broken = true
		c.mu.Unlock()
		// The reader gets a moment for the acks and publishes that did arrive.
		time.AfterFunc(closeTimeout, func() { c.abort(err) })
	} else if len(w.progress) > 0 {
		c.session.Written(w.progress, took)
	}
}
