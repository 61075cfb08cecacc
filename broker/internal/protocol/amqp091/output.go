package amqp091

import (
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
)

// maxWaitingReplies bounds the output that a client's own requests have caused
// and that it has not read. Past it, its requests are not read either.
const maxWaitingReplies = 4 << 20

// largestReaderWrite keeps a reader from leaving its socket unread for long.
const largestReaderWrite = 32 << 10

// output is the frames that wait for the socket. The connection's lock guards it.
type output struct {
	conn    *conn
	waiting *[]byte // Nil when there is nothing.
	// delivered and direct are the parts of waiting that consumers' credit and
	// maxWaitingDirect bound. The rest is replies.
	delivered, direct int
	// carried lists the consumers that have deliveries in waiting.
	carried []*consumer
	// progress is the writer's own: what each consumer has in the write that is under way.
	progress []core.Progress
	scratch  []byte // For the properties of a delivery.
	writing  bool
	broken   bool // The client is gone, so what waits is never written.
	sealed   bool // The connection's last frame has been added.
}

// buffer returns where to append frames. Call wake afterwards.
func (o *output) buffer() *[]byte {
	if o.waiting == nil {
		o.waiting = o.conn.server.buffers.borrow()
	}
	return o.waiting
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
	if o.waiting != nil && !o.writing {
		o.writing = true
		go o.conn.write()
	}
}

func (o *output) congested() bool {
	return o.waiting != nil && len(*o.waiting)-o.delivered-o.direct > maxWaitingReplies
}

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

// writeNow writes what the reader has staged. If the socket takes it at once, which is
// usual, that saves a writer and the wake-up of a thread.
func (c *conn) writeNow() {
	c.mu.Lock()
	idle := c.out.waiting != nil && !c.out.writing
	c.out.writing = c.out.writing || idle
	c.mu.Unlock()
	if !idle {
		return
	}
	frames, done := c.takeOutput(), 0
	if frames != nil && len(*frames) <= largestReaderWrite {
		if done = writeWithoutWaiting(c.Conn, *frames); done == len(*frames) {
			c.server.buffers.giveBack(frames)
			c.wrote(done, nil, 0)
			frames, done = c.takeOutput(), 0
		}
	}
	if frames != nil {
		go c.writeFrom(frames, done)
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

// writeFrom starts with frames, of which the first done bytes are written already.
func (c *conn) writeFrom(frames *[]byte, done int) {
	defer c.surviveBug()
	for ; frames != nil; frames, done = c.takeOutput(), 0 {
		began := time.Now()
		n, err := c.Conn.Write((*frames)[done:])
		c.server.buffers.giveBack(frames)
		c.wrote(done+n, err, time.Since(began))
	}
}

func (c *conn) takeOutput() (frames *[]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.out
	c.changed.Broadcast()
	frames, o.waiting, o.delivered, o.direct = o.waiting, nil, 0, 0
	if frames == nil || o.broken {
		o.writing = false
		return nil
	}
	for _, consumer := range o.carried {
		o.progress = append(o.progress, consumer.takeProgress())
	}
	clear(o.carried)
	o.carried = o.carried[:0]
	return frames
}

func (c *conn) wrote(n int, err error, took time.Duration) {
	o := &c.out
	c.BytesOut.Add(uint64(n))
	if err != nil {
		c.mu.Lock()
		o.broken = true
		c.mu.Unlock()
		// The reader gets a moment for the acks and publishes that did arrive.
		time.AfterFunc(closeTimeout, func() { c.abort(err) })
	} else if len(o.progress) > 0 {
		c.session.Written(o.progress, took)
	}
	clear(o.progress)
	o.progress = o.progress[:0]
}
