package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/wire"
)

// sharedPrefetch is the limit on the unsettled deliveries of all a subscriber's consumers.
// Each shard keeps to it by itself. What several shards together send beyond it is held
// back here, where the consumers' windows bound it.
type sharedPrefetch struct {
	limit uint16
	used  int
	pools map[*shard.Link]uint64
	held  heldBack
}

func (p *sharedPrefetch) full() bool { return p.limit > 0 && p.used >= int(p.limit) }

// join returns the pool for a consumer that is about to start on link.
func (p *sharedPrefetch) join(link *shard.Link) uint64 {
	pool, ok := p.pools[link]
	if !ok {
		if p.pools == nil {
			p.pools = map[*shard.Link]uint64{}
		}
		pool = link.NewPool()
		p.pools[link] = pool
	}
	return pool
}

// release delivers what now fits the limit.
func (p *sharedPrefetch) release() {
	for !p.held.empty() && !p.full() {
		next := p.held.pop()
		next.consumer.deliver(next.event)
		next.consumer.sink.Flush()
	}
}

// returnHeld gives back what was held for a consumer that has stopped.
func (s *Subscriber) returnHeld(c *Consumer) {
	s.shared.held.take(c, func(e *wire.Event) { s.settling.extend(c, e.Delivery, wire.Untouched) })
	s.settling.end()
}

// SetSharedPrefetch changes the limit that the subscriber's consumers share; 0 is none. It
// calls then, which must act as a Sink's methods do, before any delivery that this lets out.
func (s *Subscriber) SetSharedPrefetch(ctx context.Context, limit uint16, then func()) error {
	if limit > 0 {
		if err := awaitAll(ctx, s.announceFirstLimit(limit)); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit != s.shared.limit {
		s.shared.limit = limit
		for c := range s.members {
			if c.pooled {
				c.ahead.recall()
			}
		}
		for link, pool := range s.shared.pools {
			link.SetPool(pool, uint32(limit))
			s.links.add(link)
		}
	}
	then()
	s.shared.release()
	return nil
}

// announceFirstLimit tells the consumers' shards of a limit where there was none. The result
// receives one answer for each shard. Nothing may be held back before those have come, because
// a shard that knows of no limit does not ask for such deliveries before a purge or a delete.
func (s *Subscriber) announceFirstLimit(limit uint16) <-chan error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared.limit > 0 {
		return nil
	}
	queues := map[*shard.Link]wire.ID{}
	for c := range s.members {
		if c.pooled {
			queues[c.link] = c.queue.ID
		}
	}
	answers := make(chan error, len(queues))
	for link, anyQueue := range queues {
		link.SetPool(s.shared.pools[link], uint32(limit))
		// The request fails only if the link is reset, which ends the consumers too.
		link.Request(shard.Queue{}, func(b *wire.Batch, id wire.RequestID) { b.Inspect(id, anyQueue, false) },
			func(wire.Reply, error) { answers <- nil })
	}
	return answers
}
