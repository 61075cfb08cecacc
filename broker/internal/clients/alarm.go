package clients

import (
	"context"
	"strings"
)

// alarm is the node's reason to take no more messages.
type alarm struct {
	reason string
	over   chan struct{} // Closed when it is cleared or replaced.
}

// SetBlocked holds each client at its next publish. An empty reason lets them go on.
func (r *Registry) SetBlocked(reason string) {
	var next *alarm
	if reason != "" {
		next = &alarm{reason, make(chan struct{})}
	}
	if previous := r.alarm.Swap(next); previous != nil {
		close(previous.over)
	}
}

// Alarmed reports whether publishers are to be held.
func (r *Registry) Alarmed() bool { return r.alarm.Load() != nil }

// LowOnDisk reports whether some node's disk is among the reasons.
func (r *Registry) LowOnDisk() bool {
	raised := r.alarm.Load()
	return raised != nil && strings.Contains(raised.reason, "disk")
}

// OutwaitAlarm returns once no alarm is raised, or ctx ends.
func (c *Connection) OutwaitAlarm(ctx context.Context) error {
	raised := c.registry.alarm.Load()
	if raised == nil {
		return nil
	}
	c.countBlocked(+1, raised.reason)
	for ; raised != nil; raised = c.registry.alarm.Load() {
		select {
		case <-raised.over:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.countBlocked(-1, "")
	return nil
}

// countBlocked tells the client when its first publisher blocks, and when its last goes on.
func (c *Connection) countBlocked(change int32, reason string) {
	c.blocking.Lock()
	defer c.blocking.Unlock()
	if now := c.blocked.Add(change); now == 0 || now == change {
		c.client.Blocked(reason)
	}
}
