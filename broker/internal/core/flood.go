package core

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A publisher floods a queue if it sends it a stride of messages within so long. Others never wait
	// for consumers.
	floodStride        = 128
	longestFloodStride = 50 * time.Millisecond
	// lookInterval is how often a flooded queue is asked for its counts.
	lookInterval = 10 * time.Millisecond
)

// flood is a publisher's stream of messages to one queue, which it watches for the brake.
type flood struct {
	queue           wire.ID
	strideAt, asked time.Time

	mu     sync.Mutex // The shard's answer takes it too.
	asking bool
	brake  brake
}

// afterStride follows every floodStride-th publish, and may wait.
func (p *Publisher) afterStride(ctx context.Context, route *Route) {
	if route.Queues != 1 || route.Targets[0].Queues[0].Type == topology.Stream {
		p.flood = nil
		return
	}
	target, now := &route.Targets[0], time.Now()
	f, id := p.flood, target.Refs[0].ID
	if f == nil || f.queue != id {
		p.flood = &flood{queue: id, strideAt: now}
		return
	}
	flooding := now.Sub(f.strideAt) <= longestFloodStride
	f.mu.Lock()
	wait, ask := f.brake.delay(now, floodStride), flooding && !f.asking && now.Sub(f.asked) >= lookInterval
	f.asking = f.asking || ask
	f.mu.Unlock()
	if f.strideAt = now.Add(wait); ask {
		f.asked = now
		target.Link.Request(shard.Queue{ID: id}, func(b *wire.Batch, r wire.RequestID) { b.Inspect(r, id, false) }, f.look)
	}
	if flooding && wait > 0 {
		defer p.throttle()()
		clock.Sleep(ctx, wait)
	}
}

func (f *flood) look(reply wire.Reply, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.asking = false; err == nil && reply.Status == wire.OK {
		f.brake.look(time.Now(), reply.Ready, reply.Count)
	}
}
