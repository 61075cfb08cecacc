package amqp091

import (
	"time"

	"github.com/warrenmq/warren/amqp"
)

// heartbeat is guarded by the connection's lock.
type heartbeat struct {
	timer   *time.Timer
	written uint64 // Socket.BytesOut at the previous tick.
}

func (c *conn) startHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client.heartbeat > 0 {
		c.beat.timer = time.AfterFunc(c.client.heartbeat/2, c.tick)
	}
}

// tick checks that the client is alive, and sends a heartbeat if nothing else went out.
func (c *conn) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, written := &c.beat, c.BytesOut.Load()
	if b.timer == nil {
		return
	}
	if err := c.CheckPulse(c.client.heartbeat); err != nil {
		c.abort(err)
		return
	}
	if idle := written <= b.written && !c.out.writing; idle {
		c.out.add(amqp.Frame{Type: amqp.FrameHeartbeat}.Append(nil))
		written += amqp.FrameOverhead // A heartbeat does not count as traffic.
	}
	b.written = written
	b.timer.Reset(c.client.heartbeat / 2)
}

func (c *conn) stopHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat.timer != nil {
		c.beat.timer.Stop()
		c.beat.timer = nil
	}
}
