// Package streams reads streams for the protocol servers: from this node's own
// replica if it has one, and otherwise from a member over the mesh. It also expands their
// sub-entry batches, which no machine does, through one cache for the node.
//
// Invariant: a Reader yields only committed chunks, in order and each once, whichever
// replicas they come from. Offsets are the same on all, so its position is one number.
//
// A Service is safe for concurrent use. Each Reader belongs to one goroutine.
package streams

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// warnEvery bounds how often the log repeats that a reader or group was overtaken.
const warnEvery = 10 * time.Second

// Options configure a Service.
type Options struct {
	Shards   *shard.Manager
	Replicas *replica.Set
	// Mesh is nil on a node that is alone.
	Mesh   *peer.Mesh
	Log    *slog.Logger
	Budget *budget.Budget
}

// Service opens readers, and serves those of other nodes.
type Service struct {
	options     Options
	unsubscribe func()
	overtaken   atomic.Uint64
	batches     batchCache

	mu          sync.Mutex
	warned      map[wire.ID]bool // About groups, since warnedSince.
	warnedSince time.Time
}

// New starts a service.
func New(o Options) *Service {
	s := &Service{options: o}
	s.batches.pool = o.Budget.Pool(budget.Batches)
	s.unsubscribe = o.Replicas.Subscribe(replica.Observer{Notice: s.notice})
	if o.Mesh != nil {
		o.Mesh.HandleCall(service, s.serve)
	}
	return s
}

// Close ends the service. Readers end with their contexts.
func (s *Service) Close() {
	s.unsubscribe()
	s.batches.close()
}

// Expansions counts the times that this node has expanded a sub-entry batch for its readers.
func (s *Service) Expansions() uint64 { return s.batches.expansions.Load() }

// Overtaken counts the times that retention has passed a reader on this node, or a
// consumer group of a stream that this node leads.
func (s *Service) Overtaken() uint64 { return s.overtaken.Load() }

func (s *Service) notice(_ shard.ID, n queue.Notice) {
	if n.Kind != queue.GroupOvertaken {
		return
	}
	s.overtaken.Add(uint64(n.Count))
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.warnedSince) > warnEvery {
		s.warned, s.warnedSince = map[wire.ID]bool{}, time.Now()
	}
	if !s.warned[n.Queue] {
		s.warned[n.Queue] = true
		s.options.Log.Warn("Retention overtook a consumer group, which goes on from the oldest message", "vhost", n.VHost, "stream", n.Name)
	}
}
