package shard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/raftstore"
)

const (
	// defaultCheckpointBytes of log replay in well under a second.
	defaultCheckpointBytes = 64 << 20
	// drainTimeout bounds the wait for last acks and requeues at a clean stop.
	drainTimeout = 2 * time.Second
)

// Options configure a Manager. Node, Name, FS, Dir and Host are required.
type Options struct {
	Node uint64
	// Name is the node's name in the mesh and in Raft groups.
	Name string
	FS   disk.FS
	// Dir gets the classic queues, and the messages of each replica.
	Dir  string
	Host *raftstore.Host
	// Mesh is nil on a node that is alone.
	Mesh *peer.Mesh
	// Members returns the names of the nodes that host a shard. It must not block.
	Members func(ID) []string
	// Level returns the cluster's feature level, and is called for every command. Nil means the first.
	Level func() feature.Level
	// OnFault is told, on a goroutine of its own, that a replica has halted.
	OnFault func(ID, error)

	Clock clock.Clock
	Log   *slog.Logger
	Meter *meter.Node
	// CheckpointBytes is the log between checkpoints, RetainBytes the log kept for an
	// absent follower, and MemoryBytes the node's budget for messages not yet in
	// their files. Zero means the default.
	CheckpointBytes, RetainBytes, MemoryBytes int64
}

// Manager owns a node's replicas and links.
type Manager struct {
	node    uint64
	name    string
	fs      disk.FS
	dir     string
	host    *raftstore.Host
	mesh    *peer.Mesh
	members func(ID) []string
	level   func() feature.Level
	clock   clock.Clock
	log     *slog.Logger
	meter   *meter.Node
	budget  *queue.Budget

	checkpointBytes, retainBytes int64

	replicas      registry[ID, *Replica]
	links         registry[ID, *Link]
	names         registry[uint64, string] // Of the nodes that have sent an item.
	observers     observers
	timersStarted atomic.Bool
	faults        atomic.Pointer[func(ID, error)]
	closed        atomic.Bool

	lifecycle     sync.Mutex // Held while a replica opens or closes.
	stopWatching  func()
	stop, stopped chan struct{}
}

// Start recovers the node's classic queues and begins to serve links.
func Start(o Options) (*Manager, error) {
	m := &Manager{
		node: o.Node, name: o.Name, fs: o.FS, dir: o.Dir, host: o.Host, mesh: o.Mesh, members: o.Members, level: o.Level,
		clock:           cmp.Or[clock.Clock](o.Clock, clock.System{}),
		log:             cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		meter:           cmp.Or(o.Meter, meter.New()),
		budget:          queue.NewBudget(o.MemoryBytes),
		checkpointBytes: cmp.Or(o.CheckpointBytes, defaultCheckpointBytes),
		retainBytes:     o.RetainBytes,
		stopWatching:    func() {},
		stop:            make(chan struct{}),
		stopped:         make(chan struct{}),
	}
	if m.members == nil {
		m.members = func(ID) []string { return nil }
	}
	if m.level == nil {
		m.level = func() feature.Level { return feature.First }
	}
	if o.OnFault != nil {
		m.faults.Store(&o.OnFault)
	}
	if err := openLocal(m); err != nil {
		return nil, err
	}
	if m.mesh != nil {
		m.joinMesh()
	}
	go m.tick()
	return m, nil
}

// onFault passes on the fault of a replica in service. One that fails to open
// returns its error instead.
func (m *Manager) onFault(r *Replica, err error) {
	if tell := m.faults.Load(); tell != nil && m.Replica(r.id) == r {
		(*tell)(r.id, err)
	}
}

func (m *Manager) lanesDir(id ID) string { return filepath.Join(m.dir, fmt.Sprintf("lanes-%d", id)) }

// Open starts this node's replica of a Raft shard, unless it runs already. Founders
// and preferred are those of raftstore.GroupConfig. Several founders may be given only
// to a replica that has never run: one that has lost its files must not vote at once.
func (m *Manager) Open(id ID, founders []string, preferred string) error {
	m.lifecycle.Lock()
	defer m.lifecycle.Unlock()
	switch {
	case m.closed.Load():
		return ErrClosed
	case m.Replica(id) != nil:
		return nil
	case id.classic():
		return fmt.Errorf("%s belongs to another node", id)
	}
	return openReplicated(m, id, founders, preferred)
}

// Drop stops this node's replica of a Raft shard, if it runs, and deletes its files.
func (m *Manager) Drop(id ID) error {
	m.lifecycle.Lock()
	defer m.lifecycle.Unlock()
	if m.closed.Load() {
		return ErrClosed
	}
	if id.classic() {
		return fmt.Errorf("%s is the only copy of its queues", id)
	}
	if r := m.Replica(id); r != nil {
		m.replicas.remove(id)
		if err := r.close(); err != nil {
			m.log.Warn("a replica that is being deleted did not close cleanly", "shard", id, "error", err)
		}
	}
	// The snapshot goes first: messages without one are garbage, but a snapshot
	// without its messages is damage.
	if err := m.host.Remove(id.String()); err != nil {
		return err
	}
	return disk.RemoveAll(m.fs, m.lanesDir(id))
}

// Replica returns this node's replica of a shard, or nil.
func (m *Manager) Replica(id ID) *Replica { return m.replicas.all()[id] }

// Replicas returns this node's replicas, by id.
func (m *Manager) Replicas() []*Replica {
	return slices.SortedFunc(maps.Values(m.replicas.all()), func(a, b *Replica) int { return cmp.Compare(a.id, b.id) })
}

// Group returns the Raft group of this node's replica of a shard, or nil.
func (m *Manager) Group(id ID) *raftstore.Group {
	if r := m.Replica(id); r != nil {
		return r.Group()
	}
	return nil
}

// Leading returns the shards that this node leads, its classic one included.
func (m *Manager) Leading() []ID {
	var ids []ID
	for _, r := range m.Replicas() {
		if r.Leading() {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// Link returns this node's link to a shard, which need not exist yet.
func (m *Manager) Link(id ID) *Link {
	if l := m.links.all()[id]; l != nil {
		return l
	}
	l := m.links.putIfAbsent(id, newLink(m, id))
	if m.closed.Load() {
		l.refuseAll()
	} else {
		m.askWhoLeads(id, m.members(id))
	}
	return l
}

// StartTimers lets messages and queues expire by themselves. Until the topology is
// loaded, their dead letters would find no route.
func (m *Manager) StartTimers() {
	m.timersStarted.Store(true)
	for _, r := range m.replicas.all() {
		r.rest()
	}
}

func (m *Manager) tick() {
	defer close(m.stopped)
	for {
		select {
		case <-time.After(clock.UntilBeat(tickInterval)):
		case <-m.stop:
			return
		}
		for _, l := range m.links.all() {
			l.tick()
		}
		for _, r := range m.replicas.all() {
			r.tick()
		}
	}
}

// Close gives links a moment to finish, fails what is left, and stops the replicas.
func (m *Manager) Close() error {
	m.lifecycle.Lock()
	defer m.lifecycle.Unlock()
	if m.closed.Swap(true) {
		return nil
	}
	m.faults.Store(nil)
	deadline := time.Now().Add(drainTimeout)
	for _, l := range m.links.all() {
		for !l.drained() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	close(m.stop)
	<-m.stopped
	m.stopWatching()
	for _, l := range m.links.all() {
		l.shutDown()
	}
	var errs []error
	for _, r := range m.Replicas() {
		errs = append(errs, r.close())
	}
	return errors.Join(errs...)
}

// Members returns the names of the nodes that host a shard, or nil if it is unknown.
func (m *Manager) Members(id ID) []string { return m.members(id) }
