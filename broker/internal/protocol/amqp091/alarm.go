package amqp091

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp"
)

// alarm is the node's reason, if any, to take no more messages.
type alarm struct{ current atomic.Pointer[blockage] }

type blockage struct {
	reason string
	over   chan struct{}
}

// SetBlocked stops reading from each connection at its next publish, and tells
// it the reason. An empty reason lets them go on.
func (s *Server) SetBlocked(reason string) {
	var next *blockage
	if reason != "" {
		next = &blockage{reason, make(chan struct{})}
	}
	if previous := s.alarm.current.Swap(next); previous != nil {
		close(previous.over)
	}
}

// outwaitAlarm returns once no alarm is raised, or the connection ends.
func (c *conn) outwaitAlarm() error {
	b := c.server.alarm.current.Load()
	if b == nil {
		return nil
	}
	c.countBlocked(+1, &amqp.ConnectionBlocked{Reason: b.reason})
	for ; b != nil; b = c.server.alarm.current.Load() {
		select {
		case <-b.over:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	c.countBlocked(-1, &amqp.ConnectionUnblocked{})
	return nil
}

// countBlocked tells the client when the first channel blocks or the last goes on.
func (c *conn) countBlocked(change int, notice amqp.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.blocked > 0
	if c.blocked += change; was != (c.blocked > 0) && c.client.wantsBlocked {
		c.out.method(0, notice)
	}
}
