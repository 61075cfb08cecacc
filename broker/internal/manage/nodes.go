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
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/version"
)

// nodeService implements admin.Monitoring.
type nodeService struct {
	cluster  *cluster.Cluster
	peers    *peers.Peers
	clients  *clients.Registry
	alarms   *alarm.Monitor
	history  *stats.History
	order    *queueOrder
	settings *settings.Settings
	started  time.Time

	stats     peers.Question[struct{}, *admin.NodeStats]
	setLimits peers.Question[admin.ResourceLimits, bool]

	mu        sync.Mutex
	listeners []admin.Listener
}

func (svc *nodeService) defineQuestions() {
	svc.stats = peers.NewQuestion(svc.peers, "node", svc.localStats)
	svc.setLimits = peers.NewQuestion(svc.peers, "resource-limits", func(ctx context.Context, limits admin.ResourceLimits) bool {
		svc.alarms.SetLimits(ctx, limits)
		return true
	})
}

func (svc *nodeService) NodeName() string { return svc.cluster.Name() }

func (svc *nodeService) AddListener(l admin.Listener) {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	l.Node = svc.NodeName()
	svc.listeners = append(svc.listeners, l)
}

func (svc *nodeService) localListeners() []admin.Listener {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	listeners := append([]admin.Listener{}, svc.listeners...)
	if mesh := svc.cluster.Mesh(); mesh != nil {
		l := admin.ListenerAt("clustering", mesh.Addr(), true)
		l.Node = svc.NodeName()
		listeners = append(listeners, l)
	}
	return listeners
}

// showReplicas lists this node's replicas of replicated shards.
func showReplicas(set *replica.Set) []admin.Replica {
	replicas := []admin.Replica{}
	for _, r := range set.All() {
		if group := r.Group(); group != nil {
			status := group.Status()
			shown := admin.Replica{Shard: uint64(r.ID()), Leader: r.Leading(), Applied: r.Applied(), Awaited: len(status.Absent)}
			for _, member := range status.Members {
				shown.Lag = max(shown.Lag, member.Lag)
			}
			replicas = append(replicas, shown)
		}
	}
	slices.SortFunc(replicas, func(a, b admin.Replica) int { return cmp.Compare(a.Shard, b.Shard) })
	return replicas
}

func (svc *nodeService) localStats(context.Context, struct{}) *admin.NodeStats {
	dataDir, err := filepath.Abs(svc.settings.DataDir)
	if err != nil {
		dataDir = svc.settings.DataDir
	}
	return &admin.NodeStats{
		Resources: svc.alarms.Resources(), Version: version.Warren, RabbitMQVersion: version.RabbitMQ,
		ProcessID: strconv.Itoa(os.Getpid()), Uptime: max(svc.settings.Clock.Now().Sub(svc.started).Milliseconds(), 0),
		SampledAt: svc.history.LastTick(), Processors: runtime.GOMAXPROCS(0), Goroutines: runtime.NumGoroutine(),
		DataDir: dataDir, ConfigFiles: orEmpty(svc.settings.ConfigFiles), Connections: int64(svc.clients.Len()),
		Listeners: svc.localListeners(), Replicas: showReplicas(svc.cluster.Replicas()),
	}
}

func (svc *nodeService) Nodes(ctx context.Context) (nodes []admin.Node) {
	s := svc.peers.Survey(ctx)
	answers := svc.stats.AskSurveyed(ctx, s, struct{}{})
	for _, n := range s.Layout.Nodes() {
		nodes = append(nodes, admin.Node{
			Name: n.Name, Type: "disc", Running: answers[n.Name] != nil, Draining: n.Draining, Partitions: []string{}, NodeStats: answers[n.Name],
			SupportedLevel: svc.cluster.Supported(n.Name),
		})
	}
	return nodes
}

func (svc *nodeService) SetResourceLimits(ctx context.Context, node string, limits admin.ResourceLimits) error {
	if _, exists := svc.cluster.State().Layout.NodeNamed(node); !exists {
		return admin.ErrNotFound
	}
	if !svc.setLimits.Ask(ctx, map[string]admin.ResourceLimits{node: limits})[node] {
		return fmt.Errorf("%w: node %s did not answer", admin.ErrUnavailable, node)
	}
	return nil
}

func (svc *nodeService) Health() admin.Health {
	self, known := svc.cluster.State().Layout.Node(svc.cluster.Self())
	return admin.Health{
		Alarms: svc.alarms.Alarms(), Listeners: svc.localListeners(), Isolated: svc.cluster.Isolated(),
		Draining: known && self.Draining, Connections: int64(svc.clients.Len()),
	}
}

// QuorumCritical lets a cluster of one pass, as RabbitMQ does: nobody expects it to stay up.
func (svc *nodeService) QuorumCritical(ctx context.Context) (critical []admin.CriticalQueue) {
	s, self := svc.peers.Survey(ctx), svc.cluster.Self()
	members := len(s.Layout.Nodes())
	if members == 1 {
		return nil
	}
	if len(s.Nodes())-1 <= members/2 {
		critical = append(critical, admin.CriticalQueue{Name: "the cluster's topology", Type: "metadata"})
	}
	shards := map[topology.ShardID]bool{}
	for _, replicated := range s.Layout.Shards() {
		_, member := replicated.Member(self)
		shards[replicated.ID] = member && !replicated.MajorityOf(func(id topology.NodeID) bool {
			n, exists := s.Layout.Node(id)
			return exists && id != self && s.Online(n.Name, replicated.ID)
		})
	}
	for _, q := range svc.order.of(svc.cluster.State) {
		if shards[q.Shard] {
			critical = append(critical, admin.CriticalQueue{Name: q.Name, VHost: q.VHost, Type: q.Type})
		}
	}
	return critical
}
