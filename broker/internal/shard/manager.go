package shard

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard/internal/registry"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/internal/peer"
)

// drainTimeout bounds the wait for last acks and requeues at a clean stop.
const drainTimeout = 2 * time.Second

// Options configure a Manager. Node and Name are required.
type Options struct {
	Node uint64
	// Name is the node's name in the mesh and in Raft groups.
	Name string
	// Mesh is nil on a node that is alone.
	Mesh *peer.Mesh
	// Members returns the names of the nodes that host a shard. It must not block.
	Members func(ID) []string
	// Level returns the cluster's feature level. It is called for every command, and must take
	// no lock. Nil means the first level.
	Level  func() feature.Level
	Log    *slog.Logger
	Meter  *meter.Node
	Budget *budget.Budget
}

// Manager owns a node's links.
type Manager struct {
	transport *Transport
	options   Options

	links  registry.Map[ID, *Link]
	closed atomic.Bool
}

// NewManager returns a manager whose links work once its Transport has been started.
func NewManager(o Options) *Manager {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Meter = cmp.Or(o.Meter, meter.New())
	o.Budget = cmp.Or(o.Budget, budget.New(0))
	if o.Members == nil {
		o.Members = func(ID) []string { return nil }
	}
	if o.Level == nil {
		o.Level = func() feature.Level { return feature.First }
	}
	m := &Manager{options: o}
	m.transport = &Transport{manager: m, node: o.Node, name: o.Name, mesh: o.Mesh}
	return m
}

// Transport returns what connects the links, and this node's replicas, to each other and to
// other nodes.
func (m *Manager) Transport() *Transport { return m.transport }

// Members returns the names of the nodes that host a shard, or nil if it is unknown.
func (m *Manager) Members(id ID) []string { return m.options.Members(id) }

// Link returns this node's link to a shard, which need not exist yet.
func (m *Manager) Link(id ID) *Link {
	if l := m.links.All()[id]; l != nil {
		return l
	}
	fresh := newLink(m, id)
	m.links.Change(func(links map[ID]*Link) { links[id] = cmp.Or(links[id], fresh) })
	l := m.links.All()[id]
	if m.closed.Load() {
		l.refuseAll()
	} else {
		m.transport.askWhoLeads(id)
	}
	return l
}

func (m *Manager) tick() {
	for _, l := range m.links.All() {
		l.tick()
	}
}

// Close gives links a moment to finish, and fails what is left. The node's replicas must still
// be running.
func (m *Manager) Close() {
	if m.closed.Swap(true) {
		return
	}
	deadline := time.Now().Add(drainTimeout)
	for _, l := range m.links.All() {
		for !l.drained() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	m.transport.stop()
	for _, l := range m.links.All() {
		l.reports.turns.Await(func() {
			l.refuseAll()
			l.reports.failIfUnavailable()
		})
	}
}
