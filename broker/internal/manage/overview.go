package manage

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// totalsRequest asks a node to sum up its clients and the shards it speaks for,
// once for each scope.
type totalsRequest struct {
	Scopes []admin.Scope `json:"scopes"`
	Shards []shard.ID    `json:"shards"`
	Times  sampleTimes   `json:"times"`
	// CountClients asks for Objects.
	CountClients bool `json:"count_clients"`
}

type totals struct {
	Depth     stats.Reading      `json:"depth"`
	Flow      stats.Reading      `json:"flow"`
	Churn     stats.Reading      `json:"churn"`
	Objects   admin.ObjectTotals `json:"objects"`
	Listeners []admin.Listener   `json:"listeners,omitempty"`
	// Unread lists the shards that were asked for and are not in Depth.
	Unread []shard.ID `json:"unread,omitempty"`
}

func (t *totals) add(other totals) {
	t.Depth.Add(other.Depth)
	t.Flow.Add(other.Flow)
	t.Churn.Add(other.Churn)
	t.Objects.Connections += other.Objects.Connections
	t.Objects.Channels += other.Objects.Channels
	t.Objects.Consumers += other.Objects.Consumers
	t.Listeners = append(t.Listeners, other.Listeners...)
}

func askTotals() question[totalsRequest, []totals] {
	return question[totalsRequest, []totals]{"totals", (*Manager).localTotals}
}

func (m *Manager) localTotals(ctx context.Context, request totalsRequest) []totals {
	sums, now, times := make([]totals, len(request.Scopes)), m.now(), request.Times.lists()
	read := func(scope admin.Scope, all *stats.Table[struct{}], vhosts *stats.Table[string]) (sum stats.Reading) {
		if scope.All {
			return all.Read(struct{}{}, now, times...)
		}
		for _, name := range scope.VHosts {
			sum.Add(vhosts.Read(name, now, times...))
		}
		return sum
	}
	depths := readShards(ctx, m, request.Shards, func(t *queueTracker) (byScope []stats.Reading, _ error) {
		for _, scope := range request.Scopes {
			byScope = append(byScope, read(scope, t.total, t.vhosts))
		}
		return byScope, nil
	})
	for i := range sums {
		for _, id := range request.Shards {
			if depth, ok := depths[id]; ok {
				sums[i].Depth.Add(depth[i])
			} else {
				sums[i].Unread = append(sums[i].Unread, id)
			}
		}
	}
	t := &m.clients
	t.mu.Lock()
	defer t.mu.Unlock()
	all := m.noteTotals()
	for i, scope := range request.Scopes {
		sum := &sums[i]
		sum.Flow = read(scope, t.flow, t.vhosts)
		if scope.All {
			sum.Churn, sum.Listeners = t.churn.Read(struct{}{}, now, times...), m.localListeners()
			sum.Objects = admin.ObjectTotals{Connections: int64(all.Connections), Channels: int64(all.Channels), Consumers: int64(all.Consumers)}
		} else if request.CountClients {
			sum.Objects.Consumers = sum.Depth.Value(colConsumers)
			for _, c := range m.localConnections() {
				if scope.Has(c.VHost) {
					sum.Objects.Connections++
					sum.Objects.Channels += int64(c.ChannelCount)
				}
			}
		}
	}
	return sums
}

// clusterTotals are the sums for one scope, and what is missing from them.
type clusterTotals struct {
	totals
	admin.Uncounted
}

// totalsOf sums the cluster's counts for each of the request's scopes.
func (m *Manager) totalsOf(ctx context.Context, request totalsRequest) []clusterTotals {
	s := m.survey(ctx)
	sources, requests := s.sources(), map[string]totalsRequest{}
	for node := range s.nodes {
		request.Shards = sources[node]
		requests[node] = request
	}
	answers := askTotals().ask(ctx, m, answerTimeout, requests)
	sums, state := make([]clusterTotals, len(request.Scopes)), m.core.State()
	for i, scope := range request.Scopes {
		sum, counted := &sums[i], map[shard.ID]bool{}
		for _, n := range s.layout.Nodes() {
			answer := answers[n.Name]
			if i >= len(answer) {
				sum.UncountedNodes = append(sum.UncountedNodes, n.Name)
				continue
			}
			sum.add(answer[i])
			for _, id := range sources[n.Name] {
				counted[id] = !slices.Contains(answer[i].Unread, id)
			}
		}
		// Going through the queues is worth its cost only when a shard is missing.
		if slices.ContainsFunc(s.shards(), func(id topology.ShardID) bool { return !counted[shard.ID(id)] }) {
			sum.UncountedQueues = queuesOutside(counted, vhostsIn(state, scope))
		}
	}
	return sums
}

func queuesOutside(shards map[shard.ID]bool, vhosts []*topology.VHost) (count int64) {
	for _, v := range vhosts {
		for q := range v.Queues() {
			if !q.DelayQueue && !shards[shard.ID(q.Shard)] {
				count++
			}
		}
	}
	return count
}

// Overview implements admin.Monitoring.
func (m *Manager) Overview(ctx context.Context, scope admin.Scope, history admin.History) admin.Overview {
	times := m.sampleTimes(history)
	sum := m.totalsOf(ctx, totalsRequest{Scopes: []admin.Scope{scope}, Times: times, CountClients: true})[0]
	for _, v := range vhostsIn(m.core.State(), scope) {
		sum.Objects.Queues += int64(v.QueueCount())
		sum.Objects.Exchanges += int64(v.ExchangeCount())
	}
	slices.SortStableFunc(sum.Listeners, func(a, b admin.Listener) int { return cmp.Compare(a.Node, b.Node) })
	return admin.Overview{
		Node: m.NodeName(), ClusterName: m.ClusterName(), Objects: sum.Objects, Listeners: orEmpty(sum.Listeners), Uncounted: sum.Uncounted,
		FeatureStatus: m.cluster.FeatureStatus(),
		Depth:         times.depth(sum.Depth), Flow: times.flow(sum.Flow, 0, clientCounters()), Churn: times.flow(sum.Churn, 0, churnCounters()),
	}
}

// AddVHostStats implements admin.Access.
func (m *Manager) AddVHostStats(ctx context.Context, vhosts []admin.VHost) {
	var request totalsRequest
	for _, v := range vhosts {
		request.Scopes = append(request.Scopes, admin.Within(v.Name))
	}
	for i, sum := range m.totalsOf(ctx, request) {
		vhosts[i].Uncounted = sum.Uncounted
		vhosts[i].Depth, vhosts[i].Flow = new(request.Times.depth(sum.Depth)), request.Times.flowIfAny(sum.Flow, 0, clientCounters())
	}
}
