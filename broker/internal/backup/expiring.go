package backup

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// renewAtMost bounds how often the queues are renewed, however soon one expires.
const renewAtMost = 100 * time.Millisecond

// expiring keeps the queues that have x-expires in use. No client can use them while a
// restore runs, and it may take longer than they last.
type expiring struct {
	core    *core.Core
	queues  []*topology.Queue
	every   time.Duration
	renewed time.Time
}

func newExpiring(c *core.Core, now time.Time) *expiring {
	e := &expiring{core: c, every: time.Minute, renewed: now}
	for q := range c.State().Queues() {
		if expires := time.Duration(q.Config().Expires) * time.Millisecond; expires > 0 {
			e.queues, e.every = append(e.queues, q), min(e.every, max(expires/4, renewAtMost))
		}
	}
	return e
}

func (e *expiring) renewIfDue(now time.Time) {
	if now.Sub(e.renewed) < e.every {
		return
	}
	e.renewed = now
	for _, q := range e.queues {
		// If this fails, the queue's next export batch does too.
		e.core.Link(q).Request(core.Ref(q), func(b *wire.Batch, r wire.RequestID) { b.Inspect(r, q.ID, true) }, func(wire.Reply, error) {})
	}
}
