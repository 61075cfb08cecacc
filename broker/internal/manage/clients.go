package manage

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// The values of admin.Consumer.Status.
const (
	up           = "up"
	singleActive = "single_active"
	waiting      = "waiting"
)

// clientService implements admin.Clients.
type clientService struct {
	core     *core.Core
	peers    *peers.Peers
	registry *clients.Registry
	counter  *queueCounter

	list        peers.Question[admin.ClientQuery, []client]
	listStreams peers.Question[admin.ClientQuery, []admin.StreamClient]
	close       peers.Question[closeRequest, int]
}

func newClientService(c *core.Core, p *peers.Peers, tracker *clientTracker, counter *queueCounter) *clientService {
	svc := &clientService{core: c, peers: p, registry: tracker.registry, counter: counter}
	svc.list = peers.NewQuestion(p, "connections", tracker.readClients)
	svc.listStreams = peers.NewQuestion(p, "stream-clients", svc.localStreamClients)
	svc.close = peers.NewQuestion(p, "close", svc.closeLocal)
	return svc
}

func selects(q admin.ClientQuery, c admin.Connection) bool {
	return q.Scope.Has(c.VHost) && (q.Name == "" || q.Name == c.Name) && (q.User == "" || q.User == c.User)
}

func (svc *clientService) Connections(ctx context.Context, query admin.ClientQuery) []admin.Connection {
	return svc.connections(ctx, svc.peers.Survey(ctx), query)
}

func (svc *clientService) connections(ctx context.Context, s *peers.Survey, query admin.ClientQuery) (connections []admin.Connection) {
	for _, clients := range svc.list.AskSurveyed(ctx, s, query) {
		for _, c := range clients {
			slices.SortFunc(c.Channels, func(a, b admin.Channel) int { return a.Number - b.Number })
			c.Connection.Channels = c.Channels
			connections = append(connections, c.Connection)
		}
	}
	slices.SortFunc(connections, func(a, b admin.Connection) int { return cmp.Compare(a.Name, b.Name) })
	svc.markSingleActive(ctx, s, connections)
	return connections
}

// markSingleActive asks the shards, which alone know whose turn it is.
func (svc *clientService) markSingleActive(ctx context.Context, s *peers.Survey, connections []admin.Connection) {
	consumers := map[admin.Ref][]*admin.Consumer{}
	for _, conn := range connections {
		for _, channel := range conn.Channels {
			for i, c := range channel.Consumers {
				consumers[c.Queue] = append(consumers[c.Queue], &channel.Consumers[i])
			}
		}
	}
	var queues []*topology.Queue
	for ref := range consumers {
		if q, err := findQueue(svc.core, ref); err == nil && q.Type != topology.Stream && q.Config().SingleActive {
			queues = append(queues, q)
		}
	}
	counts := svc.counter.count(ctx, s, queues, sampleTimes{})
	for _, q := range queues {
		for _, c := range consumers[admin.Ref{Name: q.Name, VHost: q.VHost}] {
			node, known := s.Layout.NodeNamed(c.Channel.Node)
			c.Active = known && counts[q.ID].Active == queue.ConsumerKey{Node: uint64(node.ID), ID: wire.ConsumerID(c.ID)}
			if c.Status = waiting; c.Active {
				c.Status = singleActive
			}
		}
	}
}

type closeRequest struct {
	admin.ClientQuery
	Reason string
}

func (svc *clientService) CloseConnections(ctx context.Context, query admin.ClientQuery, reason string) (closed int) {
	for _, count := range svc.close.AskAll(ctx, closeRequest{query, reason}) {
		closed += count
	}
	return closed
}

func (svc *clientService) StreamClients(ctx context.Context, query admin.ClientQuery) []admin.StreamClient {
	clients := slices.Concat(svc.listStreams.AskAll(ctx, query)...)
	slices.SortFunc(clients, func(a, b admin.StreamClient) int { return cmp.Compare(a.Connection.Name, b.Connection.Name) })
	return clients
}

func (svc *clientService) localStreamClients(ctx context.Context, query admin.ClientQuery) []admin.StreamClient {
	var found []admin.StreamClient
	for _, c := range svc.registry.Connections() {
		if lister, ok := c.Client().(clients.StreamLister); ok {
			if info := c.Describe(); selects(query, info) {
				found = append(found, lister.Streams(info))
			}
		}
	}
	// If a shard has no leader, the listing goes without its lags instead of waiting.
	ctx, cancel := context.WithTimeout(ctx, peers.SurveyTimeout)
	defer cancel()
	ends := map[admin.Ref]uint64{}
	for _, client := range found {
		for i, consumer := range client.Consumers {
			end, known := ends[consumer.Queue]
			if !known {
				end = svc.streamEnd(ctx, consumer.Queue)
				ends[consumer.Queue] = end
			}
			client.Consumers[i].Lag = max(end, consumer.Offset) - consumer.Offset
		}
	}
	return found
}

// streamEnd returns a stream's next offset, or 0 if that cannot be learnt.
func (svc *clientService) streamEnd(ctx context.Context, stream admin.Ref) uint64 {
	q, err := findQueue(svc.core, stream)
	if err != nil || ctx.Err() != nil {
		return 0
	}
	reply, _ := callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.Seek(r, q.ID, wire.Start{From: wire.FromNext}) })
	return reply.Count
}

func (svc *clientService) closeLocal(_ context.Context, r closeRequest) int {
	return svc.registry.Close(r.Reason, func(c admin.Connection) bool { return selects(r.ClientQuery, c) })
}
