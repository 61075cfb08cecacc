package amqp091

import (
	"time"

	"github.com/warrenmq/warren/amqp"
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
	carried, spare []*consumer
	writing        bool
	broken         bool // The client is gone, so what waits is never written.
	sealed         bool // The connection's last frame has been added.
	written        uint64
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
	frames, carried := c.takeOutput()
	done := 0
	if frames != nil && len(*frames) <= largestReaderWrite {
		if done = writeWithoutWaiting(c.socket, *frames); done == len(*frames) {
			c.server.buffers.giveBack(frames)
			c.wrote(done, nil, carried, 0)
			frames, carried = c.takeOutput()
			done = 0
		}
	}
	if frames != nil {
		go c.writeFrom(frames, done, carried)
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
func (c *conn) write() {
	frames, carried := c.takeOutput()
	c.writeFrom(frames, 0, carried)
}

// writeFrom starts with frames, of which the first done bytes are written already.
func (c *conn) writeFrom(frames *[]byte, done int, carried []*consumer) {
	defer c.survivePanic()
	for ; frames != nil; frames, carried = c.takeOutput() {
		began := time.Now()
		n, err := c.socket.Write((*frames)[done:])
		c.server.buffers.giveBack(frames)
		c.wrote(done+n, err, carried, time.Since(began))
		done = 0
	}
}

func (c *conn) takeOutput() (frames *[]byte, carried []*consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.out
	c.changed.Broadcast()
	frames, o.waiting, o.delivered, o.direct = o.waiting, nil, 0, 0
	if frames == nil || o.broken {
		o.writing = false
		return nil, nil
	}
	carried, o.carried, o.spare = o.carried, o.spare, nil
	for _, cons := range carried {
		cons.beginWrite()
	}
	return frames, carried
}

func (c *conn) wrote(n int, err error, carried []*consumer, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.written += uint64(n)
	if err != nil {
		c.out.broken = true
		// The reader gets a moment for the acks and publishes that did arrive.
		time.AfterFunc(closeTimeout, func() { c.abort(err) })
		return
	}
	for _, cons := range carried {
		cons.endWrite(took)
	}
	c.links.flush()
	clear(carried)
	c.out.spare = carried[:0]
}
