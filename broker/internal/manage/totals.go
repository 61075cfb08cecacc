package manage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
)

// totalsService implements admin.Totals.
type totalsService struct {
	cluster     *cluster.Cluster
	peers       *peers.Peers
	queues      *queueTrackers
	clients     *clientTracker
	clock       clock.Clock
	clusterName func() string
	listeners   func() []admin.Listener

	totals    peers.Question[totalsRequest, []totals]
	exchanges peers.Question[[]admin.Ref, []exchangeCounts]
}

func (svc *totalsService) defineQuestions() {
	svc.totals = peers.NewQuestion(svc.peers, "totals", svc.localTotals)
	svc.exchanges = peers.NewQuestion(svc.peers, "exchanges", svc.clients.readExchanges)
}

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

func readScope(scope admin.Scope, all *stats.Table[struct{}], vhosts *stats.Table[string], now time.Time, times [][]int64) (sum stats.Reading) {
	if scope.All {
		return all.Read(struct{}{}, now, times...)
	}
	for _, name := range scope.VHosts {
		sum.Add(vhosts.Read(name, now, times...))
	}
	return sum
}

func (svc *totalsService) localTotals(ctx context.Context, request totalsRequest) []totals {
	sums, now, times := make([]totals, len(request.Scopes)), svc.clock.Now(), request.Times.lists()
	depths := readShards(ctx, svc.queues, request.Shards, func(t *queueTracker) (byScope []stats.Reading, _ error) {
		for _, scope := range request.Scopes {
			byScope = append(byScope, readScope(scope, t.total, t.vhosts, now, times))
		}
		return byScope, nil
	})
	for i, scope := range request.Scopes {
		if scope.All {
			sums[i].Listeners = svc.listeners()
		}
		for _, id := range request.Shards {
			if depth, ok := depths[id]; ok {
				sums[i].Depth.Add(depth[i])
			} else {
				sums[i].Unread = append(sums[i].Unread, id)
			}
		}
	}
	svc.clients.addTotals(request, now, sums)
	return sums
}

// clusterTotals are the sums for one scope, and what is missing from them.
type clusterTotals struct {
	totals
	admin.Uncounted
}

// totalsOf sums the cluster's counts for each of the request's scopes.
func (svc *totalsService) totalsOf(ctx context.Context, request totalsRequest) []clusterTotals {
	s := svc.peers.Survey(ctx)
	sources, requests := s.Sources(), map[string]totalsRequest{}
	for _, node := range s.Nodes() {
		request.Shards = sources[node]
		requests[node] = request
	}
	answers := svc.totals.Ask(ctx, requests)
	sums, state := make([]clusterTotals, len(request.Scopes)), svc.cluster.State()
	for i, scope := range request.Scopes {
		sum, counted := &sums[i], map[shard.ID]bool{}
		for _, n := range s.Layout.Nodes() {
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
		if slices.ContainsFunc(s.Shards(), func(id topology.ShardID) bool { return !counted[shard.ID(id)] }) {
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

func (svc *totalsService) Overview(ctx context.Context, scope admin.Scope, history admin.History) admin.Overview {
	times := sampleTimesAt(svc.clock.Now(), history)
	sum := svc.totalsOf(ctx, totalsRequest{Scopes: []admin.Scope{scope}, Times: times, CountClients: true})[0]
	for _, v := range vhostsIn(svc.cluster.State(), scope) {
		sum.Objects.Queues += int64(v.QueueCount())
		sum.Objects.Exchanges += int64(v.ExchangeCount())
	}
	slices.SortStableFunc(sum.Listeners, func(a, b admin.Listener) int { return cmp.Compare(a.Node, b.Node) })
	return admin.Overview{
		Node: svc.cluster.Name(), ClusterName: svc.clusterName(), Objects: sum.Objects, Listeners: orEmpty(sum.Listeners), Uncounted: sum.Uncounted,
		FeatureStatus: svc.cluster.FeatureStatus(),
		Depth:         times.depth(sum.Depth), Flow: times.flow(sum.Flow, 0, clientCounters), Churn: times.flow(sum.Churn, 0, churnCounters),
	}
}

func (svc *totalsService) AddVHostStats(ctx context.Context, vhosts []admin.VHost) {
	var request totalsRequest
	for _, v := range vhosts {
		request.Scopes = append(request.Scopes, admin.Within(v.Name))
	}
	for i, sum := range svc.totalsOf(ctx, request) {
		vhosts[i].Uncounted = sum.Uncounted
		vhosts[i].Depth, vhosts[i].Flow = new(request.Times.depth(sum.Depth)), request.Times.flowIfAny(sum.Flow, 0, clientCounters)
	}
}

func (svc *totalsService) AddExchangeStats(ctx context.Context, exchanges []admin.Exchange) {
	var refs []admin.Ref
	if len(exchanges) <= queuesAtOnce {
		for _, x := range exchanges {
			refs = append(refs, x.Ref)
		}
	}
	sums := map[admin.Ref]stats.Reading{}
	for _, counts := range svc.exchanges.AskAll(ctx, refs) {
		for _, c := range counts {
			sum := sums[c.Ref]
			sum.Add(c.Reading)
			sums[c.Ref] = sum
		}
	}
	for i := range exchanges {
		exchanges[i].Flow = sampleTimes{}.flowIfAny(sums[exchanges[i].Ref], 0, []string{"publish_in", "publish_out"})
	}
}
