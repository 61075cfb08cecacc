package core

import (
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue/wire"
)

// queueCounts counts the creations and deletions of the queues that this node leads, for the
// reconciler. That finds most by comparing States. Under a delegation an exclusive queue can come
// and go between two of its steps, so sessions report those as they create them.
type queueCounts struct {
	meter *meter.Node
	// exclusive holds the reported queues that have yet to be counted as deleted.
	exclusive map[wire.ID]bool
}

func (c *queueCounts) appeared(q *topology.Queue) {
	if !q.DelayQueue && !q.Exclusive() {
		c.meter.QueuesCreated.Add(1)
	}
}

func (c *queueCounts) disappeared(q *topology.Queue) {
	if c.exclusive[q.ID] || !q.DelayQueue && !q.Exclusive() {
		delete(c.exclusive, q.ID)
		c.meter.QueuesDeleted.Add(1)
	}
}

// reported takes exclusive queues that were created no later than state.
func (c *queueCounts) reported(ids []wire.ID, state *topology.State) {
	for _, id := range ids {
		if state.QueueByID(id) == nil {
			c.meter.QueuesDeleted.Add(1)
		} else {
			c.exclusive[id] = true
		}
	}
}

// reportExclusive counts a new exclusive queue. It does not wake the reconciler, which the
// queue's deletion will do.
func (r *reconciler) reportExclusive(id wire.ID) {
	r.counts.meter.QueuesCreated.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.news.exclusive = append(r.news.exclusive, id)
}
