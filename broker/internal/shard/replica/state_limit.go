package replica

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// leastStateLimit lets a queue keep a few retries or scheduled messages whatever others have taken.
const leastStateLimit = 4 << 10

// stateLimitFor returns how much of one kind of state a queue may have and still get more, or 0
// for any amount. Those who hold most are stopped first, with room left for the others. It moves
// in powers of two, since each change costs every shard an entry.
func stateLimitFor(b *budget.Budget) int64 {
	room := b.Limit() / 2 // State cannot be evicted or waited for, so it may go far past its pool.
	left := room - b.Pool(budget.State).Used()
	switch {
	case left > room/4:
		return 0
	case left < -room/4:
		return leastStateLimit
	}
	return 1 << (bits.Len64(uint64(max(4*left, room/1024, leastStateLimit))) - 1)
}

// stateAccount counts the per-message state of a node's replicas in its budget.
type stateAccount struct {
	mu      sync.Mutex
	account budget.Account
}

func (s *Set) countState() {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var bytes int64
	for _, r := range s.replicas.All() {
		bytes += r.state.bytes.Load()
	}
	s.state.account.Pool = s.options.Budget.Pool(budget.State)
	s.state.account.Set(bytes)
}

// stateLimiter tells a replica's shard what this node has memory for. Followers do so too, since
// they hold the same state in a memory of their own.
type stateLimiter struct {
	bytes    atomic.Int64 // The machine's footprint.
	standing atomic.Int64 // This node's limit, as the machine has it.
	sent     atomic.Int64
	sending  atomic.Bool
}

// measureState reports whether the footprint has changed. The caller holds mu.
func (r *Replica) measureState(machine *queue.Machine) bool {
	r.state.standing.Store(machine.StateLimitOf(r.set.transport.Node()))
	bytes := machine.Footprint()
	return r.state.bytes.Swap(bytes) != bytes
}

// limitState sends a new limit at once. One that the machine lacks, as after the end of the link's
// epoch, is sent only when asked to repeat, since a follower may just be behind.
func (r *Replica) limitState(repeat bool) {
	s, l := r.set, &r.state
	s.countState()
	limit := stateLimitFor(s.options.Budget)
	due := limit != l.sent.Load() || repeat && limit != l.standing.Load()
	if !due || !s.timersStarted.Load() || r.FeatureLevel() < feature.Safekeeping || l.sending.Swap(true) {
		return
	}
	l.sent.Store(limit)
	s.options.Links.Link(r.id).Request(shard.Queue{},
		func(b *wire.Batch, id wire.RequestID) { b.LimitState(id, limit) },
		func(wire.Reply, error) { l.sending.Store(false) })
}

// liftStateLimit is for a replica that has been dropped. The node's link goes on, and so would its limit.
func (r *Replica) liftStateLimit() {
	if r.state.sent.Swap(0) != 0 {
		r.set.options.Links.Link(r.id).Request(shard.Queue{}, func(b *wire.Batch, id wire.RequestID) { b.LimitState(id, 0) }, nil)
	}
}
