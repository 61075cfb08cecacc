package amqp091

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp"
)

// silentTicks is how many half intervals a client may be silent for.
const silentTicks = 4

// heartbeat is guarded by the connection's lock.
type heartbeat struct {
	timer            *time.Timer
	bytesIn, written uint64 // At the previous tick.
	silent           int
}

func (c *conn) startHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client.heartbeat > 0 {
		c.beat.timer = time.AfterFunc(c.client.heartbeat/2, c.tick)
	}
}

func (c *conn) tick() {
	if c.checkPulse() {
		return
	}
	c.abort(fmt.Errorf("missed heartbeats from the client, timeout: %v", c.client.heartbeat))
}

// checkPulse sends a heartbeat if nothing else went out, and reports whether
// the client is alive. Its silence counts only while we are willing to read.
func (c *conn) checkPulse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &c.beat
	if b.timer == nil {
		return true
	}
	if in := c.bytesIn.Load(); in != b.bytesIn || !c.listening.Load() {
		b.bytesIn, b.silent = in, 0
	} else if b.silent++; b.silent >= silentTicks {
		return false
	}
	if idle := c.out.written <= b.written && !c.out.writing; idle {
		c.out.add(amqp.Frame{Type: amqp.FrameHeartbeat}.Append(nil))
		b.written = c.out.written + amqp.FrameOverhead // A heartbeat does not count as traffic.
	} else {
		b.written = c.out.written
	}
	b.timer.Reset(c.client.heartbeat / 2)
	return true
}

func (c *conn) stopHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat.timer != nil {
		c.beat.timer.Stop()
		c.beat.timer = nil
	}
}
