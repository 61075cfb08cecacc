package manage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/version"
)

// NodeName implements admin.Monitoring.
func (m *Manager) NodeName() string { return m.cluster.Name() }

// AddListener implements admin.Monitoring.
func (m *Manager) AddListener(l admin.Listener) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.Node = m.NodeName()
	m.listeners = append(m.listeners, l)
}

func (m *Manager) localListeners() []admin.Listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	listeners := append([]admin.Listener{}, m.listeners...)
	if mesh := m.cluster.Mesh(); mesh != nil {
		l := admin.ListenerAt("clustering", mesh.Addr(), true)
		l.Node = m.NodeName()
		listeners = append(listeners, l)
	}
	return listeners
}

func (m *Manager) connectionCount() (count int64) {
	for _, p := range m.protocols() {
		count += p.ConnectionsOpened - p.ConnectionsClosed
	}
	return count
}

// replicas lists those of replicated shards.
func (m *Manager) replicas() []admin.Replica {
	replicas := []admin.Replica{}
	for _, r := range m.cluster.Shards().Replicas() {
		if group := r.Group(); group != nil {
			shown := admin.Replica{Shard: uint64(r.ID()), Leader: r.Leading(), Applied: r.Applied()}
			for _, member := range group.Status().Members {
				shown.Lag = max(shown.Lag, member.Lag)
			}
			replicas = append(replicas, shown)
		}
	}
	slices.SortFunc(replicas, func(a, b admin.Replica) int { return cmp.Compare(a.Shard, b.Shard) })
	return replicas
}

func askNode() question[struct{}, *admin.NodeStats] {
	return question[struct{}, *admin.NodeStats]{"node", func(m *Manager, _ context.Context, _ struct{}) *admin.NodeStats {
		dataDir, err := filepath.Abs(m.settings.DataDir)
		if err != nil {
			dataDir = m.settings.DataDir
		}
		return &admin.NodeStats{
			Resources: m.alarms.Resources(), Version: version.Warren, RabbitMQVersion: version.RabbitMQ,
			ProcessID: strconv.Itoa(os.Getpid()), Uptime: max(m.now().Sub(m.started).Milliseconds(), 0),
			SampledAt: m.history.LastTick(), Processors: runtime.GOMAXPROCS(0), Goroutines: runtime.NumGoroutine(),
			DataDir: dataDir, ConfigFiles: orEmpty(m.settings.ConfigFiles), Connections: m.connectionCount(),
			Listeners: m.localListeners(), Replicas: m.replicas(),
		}
	}}
}

// Nodes implements admin.Monitoring.
func (m *Manager) Nodes(ctx context.Context) (nodes []admin.Node) {
	s := m.survey(ctx)
	answers := askNode().askAll(ctx, m, s, struct{}{})
	for _, n := range s.layout.Nodes() {
		nodes = append(nodes, admin.Node{
			Name: n.Name, Type: "disc", Running: answers[n.Name] != nil, Draining: n.Draining, Partitions: []string{}, NodeStats: answers[n.Name],
			SupportedLevel: m.cluster.Supported(n.Name),
		})
	}
	return nodes
}

func askResourceLimits() question[admin.ResourceLimits, bool] {
	return question[admin.ResourceLimits, bool]{"resource-limits", func(m *Manager, ctx context.Context, limits admin.ResourceLimits) bool {
		m.alarms.SetLimits(ctx, limits)
		return true
	}}
}

// SetResourceLimits implements admin.Monitoring.
func (m *Manager) SetResourceLimits(ctx context.Context, node string, limits admin.ResourceLimits) error {
	if _, exists := m.core.State().Layout.NodeNamed(node); !exists {
		return admin.ErrNotFound
	}
	if !askResourceLimits().ask(ctx, m, answerTimeout, map[string]admin.ResourceLimits{node: limits})[node] {
		return fmt.Errorf("%w: node %s did not answer", admin.ErrUnavailable, node)
	}
	return nil
}

// Health implements admin.Monitoring.
func (m *Manager) Health() admin.Health {
	self, known := m.core.State().Layout.Node(m.cluster.Self())
	return admin.Health{
		Alarms: m.alarms.Alarms(), Listeners: m.localListeners(), Isolated: m.cluster.Isolated(),
		Draining: known && self.Draining, Connections: m.connectionCount(),
	}
}

// QuorumCritical implements admin.Monitoring. A cluster of one passes, as in
// RabbitMQ: nobody expects it to stay up.
func (m *Manager) QuorumCritical(ctx context.Context) (critical []admin.CriticalQueue) {
	s, self := m.survey(ctx), m.cluster.Self()
	members := len(s.layout.Nodes())
	if members == 1 {
		return nil
	}
	if len(s.nodes)-1 <= members/2 {
		critical = append(critical, admin.CriticalQueue{Name: "the cluster's topology", Type: "metadata"})
	}
	shards := map[topology.ShardID]bool{}
	for _, replicated := range s.layout.Shards() {
		_, member := replicated.Member(self)
		shards[replicated.ID] = member && !replicated.MajorityOf(func(id topology.NodeID) bool {
			n, exists := s.layout.Node(id)
			if !exists || id == self {
				return false
			}
			_, online := s.replica(n.Name, shard.ID(replicated.ID))
			return online
		})
	}
	for _, q := range m.order.of(m.core.State) {
		if shards[q.Shard] {
			critical = append(critical, admin.CriticalQueue{Name: q.Name, VHost: q.VHost, Type: q.Type})
		}
	}
	return critical
}
