package amqp091

import (
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

// globalPrefetch is the limit that a channel's consumers share. Each shard keeps
// to it by itself; what several shards send beyond it is held back here, where
// the consumers' credit bounds it. The connection's lock guards it.
type globalPrefetch struct {
	limit uint16
	used  int
	pools map[*shard.Link]uint64
	held  []heldDelivery
}

type heldDelivery struct {
	consumer *consumer
	event    *queue.Event
}

func (g *globalPrefetch) full() bool { return g.limit > 0 && g.used >= int(g.limit) }

// join returns the pool for a consumer that is about to start on link.
func (g *globalPrefetch) join(link *shard.Link) uint64 {
	pool, ok := g.pools[link]
	if !ok {
		if g.pools == nil {
			g.pools = map[*shard.Link]uint64{}
		}
		pool = link.NewPool()
		g.pools[link] = pool
	}
	return pool
}

// takeHeld removes what is held back for one consumer, and passes each delivery on in order.
func (g *globalPrefetch) takeHeld(cons *consumer, next func(*queue.Event)) {
	g.held = slices.DeleteFunc(g.held, func(h heldDelivery) bool {
		if h.consumer == cons {
			next(h.event)
		}
		return h.consumer == cons
	})
}

func (ch *channel) qos(m *amqp.BasicQos) error {
	if m.PrefetchSize != 0 {
		return amqp.Errorf(amqp.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	c, g := ch.conn, &ch.global
	if m.Global && m.PrefetchCount > 0 {
		if err := c.awaitShards(ch.announceFirstLimit(m.PrefetchCount)); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := m.PrefetchCount
	if !m.Global {
		ch.prefetch, limit = m.PrefetchCount, 0
	}
	if limit != g.limit {
		g.limit = limit
		for cons := range ch.members {
			if cons.pooled {
				cons.recall()
				cons.link.SetPool(g.pools[cons.link], uint32(limit))
				c.links.add(cons.link)
			}
		}
	}
	ch.sendLocked(&amqp.BasicQosOK{})
	ch.releaseHeld()
	return nil
}

// announceFirstLimit tells the consumers' shards of a limit where there was none. The result
// receives one answer for each shard. Nothing may be held back before those have come, because
// a shard that knows of no limit does not ask for such deliveries before a purge or a delete.
func (ch *channel) announceFirstLimit(limit uint16) <-chan error {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.global.limit > 0 {
		return nil
	}
	queues := map[*shard.Link]queue.ID{}
	for cons := range ch.members {
		if cons.pooled {
			queues[cons.link] = cons.queue.ID
		}
	}
	answers := make(chan error, len(queues))
	for link, anyQueue := range queues {
		link.SetPool(ch.global.pools[link], uint32(limit))
		// It fails only with the shard's session, which takes the consumers with it.
		link.Request(shard.Queue{}, func(b *queue.Batch, id queue.RequestID) { b.Inspect(id, anyQueue, false) },
			func(queue.Reply, error) { answers <- nil })
	}
	return answers
}

func cloneEvent(e *queue.Event) *queue.Event {
	clone := *e
	clone.Message = e.Message.Clone()
	return &clone
}

// releaseHeld delivers what now fits the global limit. It needs the lock.
func (ch *channel) releaseHeld() {
	g := &ch.global
	for len(g.held) > 0 && !g.full() {
		next := g.held[0]
		g.held[0], g.held = heldDelivery{}, g.held[1:]
		next.consumer.deliver(next.event)
		ch.conn.out.wake()
	}
}

// returnHeld gives back what was held for a consumer that has stopped. It needs the lock.
func (ch *channel) returnHeld(cons *consumer) {
	ch.global.takeHeld(cons, func(e *queue.Event) { ch.extendSettleRun(cons, e.Delivery, queue.Untouched) })
	ch.endSettleRun()
}
