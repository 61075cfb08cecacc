package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/internal/registry"
	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/raftstore"
)

// defaultCheckpointBytes is as much log as replays in well under a second.
const defaultCheckpointBytes = 64 << 20

// Options configure a Set. Links, FS and Dir are required, and Host for a Raft shard.
type Options struct {
	// Links is the node's end. The set starts its transport.
	Links *shard.Manager
	FS    disk.FS
	// Dir gets the classic queues, and the messages of each replica.
	Dir  string
	Host *raftstore.Host
	// Life, if set, ends when the node is told to stop, which a full disk must not hold up.
	Life context.Context
	// Holders names the members of a Raft shard that may have its messages. Nil means all of them.
	Holders func(shard.ID) []string
	// OnFault is told, on a goroutine of its own, that a replica has halted.
	OnFault func(shard.ID, error)

	Clock clock.Clock
	// TimeOfDay is the time that the cluster agrees on. Nil means that of Clock.
	TimeOfDay func() clock.Range
	Log       *slog.Logger
	Meter     *meter.Node
	Budget    *budget.Budget
	// CheckpointBytes is the log between checkpoints, RetainBytes the log kept for an
	// absent follower, and MemoryBytes the node's budget for messages not yet in
	// their files. Zero means the default.
	CheckpointBytes, RetainBytes, MemoryBytes int64
}

// Set owns a node's replicas. Calls of Open, Drop and Close must not overlap each other. All
// else is safe for concurrent use.
type Set struct {
	options   Options
	transport *shard.Transport
	budget    *queue.Budget

	replicas      registry.Map[shard.ID, *Replica]
	observers     observers
	state         stateAccount
	timersStarted atomic.Bool
	closed        atomic.Bool
	stopTicking   func()
	keeping       lock.Mutex // Held to write into DamagedDir.
}

func newSet(o Options) *Set {
	o.Clock = cmp.Or[clock.Clock](o.Clock, clock.System{})
	if o.TimeOfDay == nil {
		o.TimeOfDay = func() clock.Range { return clock.At(o.Clock.Now().Round(0)) }
	}
	if o.Holders == nil {
		o.Holders = o.Links.Members
	}
	o.Life = cmp.Or(o.Life, context.Background())
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Meter = cmp.Or(o.Meter, meter.New())
	o.Budget = cmp.Or(o.Budget, budget.New(0))
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, defaultCheckpointBytes)
	return &Set{options: o, transport: o.Links.Transport(), budget: queue.NewBudget(o.Budget, o.MemoryBytes)}
}

// Start recovers the node's classic queues and begins to serve links.
func Start(o Options) (*Set, error) {
	s := newSet(o)
	classic, err := openLocal(s)
	if err != nil {
		return nil, err
	}
	s.transport.Start(server{s})
	if mesh, _ := s.transport.Mesh(); mesh != nil {
		mesh.HandleCall(repairService, s.answerCall)
	}
	classic.start()
	s.stopTicking = tick.Start(func() {
		for _, r := range s.replicas.All() {
			r.upkeep.tick()
		}
		s.scrubInTurn()
	})
	return s, nil
}

// onFault passes on the fault of a replica in service. One that fails to open
// returns its error instead.
func (s *Set) onFault(r *Replica, err error) {
	if tell := s.options.OnFault; tell != nil && !s.closed.Load() && s.Get(r.id) == r {
		tell(r.id, err)
	}
}

func (s *Set) lanesDir(id shard.ID) string {
	return filepath.Join(s.options.Dir, fmt.Sprintf("lanes-%d", id))
}

// Open starts this node's replica of a Raft shard, unless it runs already. Founders
// and preferred are those of raftstore.GroupConfig. Several founders may be given only
// to a replica that has never run: one that has lost its files must not vote at once.
func (s *Set) Open(id shard.ID, founders []string, preferred string) error {
	switch {
	case s.closed.Load():
		return shard.ErrClosed
	case s.Get(id) != nil:
		return nil
	case id.Classic():
		return fmt.Errorf("%s belongs to another node", id)
	}
	return openReplicated(s, id, founders, preferred)
}

// Drop stops this node's replica of a Raft shard, if it runs, and deletes its files.
func (s *Set) Drop(id shard.ID) error {
	if s.closed.Load() {
		return shard.ErrClosed
	}
	if id.Classic() {
		return fmt.Errorf("%s is the only copy of its queues", id)
	}
	if r := s.Get(id); r != nil {
		s.replicas.Change(func(all map[shard.ID]*Replica) { delete(all, id) })
		if err := r.close(); err != nil {
			s.options.Log.Warn("a replica that is being deleted did not close cleanly", "shard", id, "error", err)
		}
		r.liftStateLimit()
	}
	// The snapshot goes first: messages without one are garbage, but a snapshot
	// without its messages is damage.
	if err := s.options.Host.Remove(id.String()); err != nil {
		return err
	}
	return disk.RemoveAll(s.options.FS, s.lanesDir(id))
}

// Get returns this node's replica of a shard, or nil.
func (s *Set) Get(id shard.ID) *Replica { return s.replicas.All()[id] }

// All returns this node's replicas, by id.
func (s *Set) All() []*Replica {
	return slices.SortedFunc(maps.Values(s.replicas.All()), func(a, b *Replica) int { return cmp.Compare(a.id, b.id) })
}

// Group returns the Raft group of this node's replica of a shard, or nil.
func (s *Set) Group(id shard.ID) *raftstore.Group {
	if r := s.Get(id); r != nil {
		return r.Group()
	}
	return nil
}

// Leading returns the shards that this node leads, its classic one included.
func (s *Set) Leading() []shard.ID {
	var ids []shard.ID
	for _, r := range s.All() {
		if r.Leading() {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// StartTimers lets messages and queues expire by themselves. Until the topology is
// loaded, their dead letters would find no route.
func (s *Set) StartTimers() {
	s.timersStarted.Store(true)
	for _, r := range s.replicas.All() {
		r.rest()
	}
}

// Close stops the replicas. The links are closed first, so that their last commands are applied.
func (s *Set) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.stopTicking()
	var errs []error
	for _, r := range s.All() {
		errs = append(errs, r.close())
	}
	return errors.Join(errs...)
}
