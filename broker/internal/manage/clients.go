package manage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// The values of admin.Consumer.Status.
const (
	up           = "up"
	singleActive = "single_active"
	waiting      = "waiting"
)

func selects(q admin.ClientQuery, name, vhost, user string) bool {
	return q.Scope.Has(vhost) && (q.Name == "" || q.Name == name) && (q.User == "" || q.User == user)
}

func showConnection(info *amqp091.ConnectionInfo) admin.Connection {
	c := admin.Connection{
		Name: info.Name, VHost: info.VHost, User: info.User, State: info.State, Protocol: "AMQP 0-9-1",
		Mechanism: info.Mechanism, ClientProperties: admin.ObjectOf(info.ClientProperties), ConnectedAt: info.ConnectedAt.UnixMilli(),
		Heartbeat: int(info.Heartbeat / time.Second), FrameMax: info.FrameMax, ChannelMax: info.ChannelMax, ChannelCount: info.Channels,
		Traffic: admin.Traffic{Received: int64(info.BytesIn), Sent: int64(info.BytesOut)},
	}
	c.SetSocket(info.Local, info.Peer, info.TLS)
	return c
}

func (m *Manager) localConnections() (connections []admin.Connection) {
	if m.streams != nil {
		connections = m.streams.Connections()
	}
	for _, info := range m.amqp.Connections() {
		connections = append(connections, showConnection(&info))
	}
	return connections
}

// client carries between nodes what admin.Connection does not show.
type client struct {
	Connection admin.Connection `json:"connection"`
	Channels   []admin.Channel  `json:"channels,omitempty"`
}

func askConnections() question[admin.ClientQuery, []client] {
	return question[admin.ClientQuery, []client]{"connections", (*Manager).localClients}
}

func (m *Manager) localClients(_ context.Context, query admin.ClientQuery) (clients []client) {
	type channelKey struct {
		connection string
		number     int
	}
	consumers, consuming := map[channelKey][]amqp091.ConsumerInfo{}, map[string]bool{}
	if query.Channels {
		for _, c := range m.amqp.Consumers() {
			key := channelKey{c.Connection, c.Channel}
			consumers[key] = append(consumers[key], c)
			consuming[c.Connection] = consuming[c.Connection] || c.Queue == query.Queue
		}
	}
	t, now, position := &m.clients, m.now(), map[string]int{}
	t.mu.Lock()
	defer t.mu.Unlock()
	m.watch(now)
	for _, c := range m.noteConnections(false) {
		if !selects(query, c.Name, c.VHost, c.User) || query.Queue != "" && !consuming[c.Name] {
			continue
		}
		traffic := t.connections.Read(c.Name, now)
		c.ReceivedDetails, c.SentDetails = sampleTimes{}.details(traffic, forCounters, 0), sampleTimes{}.details(traffic, forCounters, 1)
		c.Node, c.Type = m.NodeName(), "network"
		c.ProvidedName, _ = c.ClientProperties["connection_name"].(string)
		position[c.Name], clients = len(clients), append(clients, client{Connection: c})
	}
	if !query.Channels {
		return clients
	}
	for _, info := range m.noteChannels(false) {
		if i, selected := position[info.Connection]; selected {
			channel := showChannel(&clients[i].Connection, &info, consumers[channelKey{info.Connection, info.Number}])
			channel.Flow = sampleTimes{}.flowIfAny(t.channels.Read(info.Name, now), 0, clientCounters())
			clients[i].Channels = append(clients[i].Channels, channel)
		}
	}
	return clients
}

func showChannel(conn *admin.Connection, info *amqp091.ChannelInfo, consumers []amqp091.ConsumerInfo) admin.Channel {
	channel := admin.Channel{
		Name: info.Name, Number: info.Number, Node: conn.Node, VHost: info.VHost, User: info.User, State: info.State,
		Connection: admin.ConnectionDetails{Name: conn.Name, ProvidedName: conn.ProvidedName, PeerHost: conn.PeerHost, PeerPort: conn.PeerPort},
		Confirm:    info.Confirm, Transactional: info.Transactional, Prefetch: info.Prefetch, GlobalPrefetch: info.GlobalPrefetch,
		ConsumerCount: info.Consumers, Unacked: info.Unacked, Unconfirmed: info.Unconfirmed,
		Uncommitted: info.UncommittedMessages, AcksUncommitted: info.UncommittedAcks, Consumers: []admin.Consumer{},
	}
	details := admin.ChannelDetails{ConnectionDetails: channel.Connection, ConnectionName: conn.Name, Node: conn.Node, Number: info.Number, User: info.User}
	details.Name = info.Name
	for _, c := range consumers {
		channel.Consumers = append(channel.Consumers, admin.Consumer{
			Tag: c.Tag, Queue: admin.Ref{Name: c.Queue, VHost: c.VHost}, Arguments: admin.ObjectOf(c.Arguments),
			AckRequired: c.AckRequired, Exclusive: c.Exclusive, Prefetch: c.Prefetch, Unacked: c.Unacked,
			Timeout: c.Timeout, Active: true, Status: up, Channel: details, ID: uint64(c.ID),
		})
	}
	slices.SortFunc(channel.Consumers, func(a, b admin.Consumer) int { return cmp.Compare(a.Tag, b.Tag) })
	return channel
}

// Connections implements admin.Clients.
func (m *Manager) Connections(ctx context.Context, query admin.ClientQuery) []admin.Connection {
	return m.connections(ctx, m.survey(ctx), query)
}

func (m *Manager) connections(ctx context.Context, s *survey, query admin.ClientQuery) (connections []admin.Connection) {
	for _, clients := range askConnections().askAll(ctx, m, s, query) {
		for _, c := range clients {
			slices.SortFunc(c.Channels, func(a, b admin.Channel) int { return a.Number - b.Number })
			c.Connection.Channels = c.Channels
			connections = append(connections, c.Connection)
		}
	}
	slices.SortFunc(connections, func(a, b admin.Connection) int { return cmp.Compare(a.Name, b.Name) })
	m.markSingleActive(ctx, s, connections)
	return connections
}

// markSingleActive asks the shards, which alone know whose turn it is.
func (m *Manager) markSingleActive(ctx context.Context, s *survey, connections []admin.Connection) {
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
		if q, err := m.findQueue(ref); err == nil && q.Type != topology.Stream && q.Config().SingleActive {
			queues = append(queues, q)
		}
	}
	counts := m.countsOf(ctx, s, queues, sampleTimes{})
	for _, q := range queues {
		for _, c := range consumers[admin.Ref{Name: q.Name, VHost: q.VHost}] {
			node, known := s.layout.NodeNamed(c.Channel.Node)
			c.Active = known && counts[q.ID].Active == queue.ConsumerKey{Node: uint64(node.ID), ID: queue.ConsumerID(c.ID)}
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

func askToClose() question[closeRequest, int] {
	return question[closeRequest, int]{"close", func(m *Manager, _ context.Context, r closeRequest) int {
		closed := m.amqp.CloseConnections(r.Reason, func(c amqp091.ConnectionInfo) bool { return selects(r.ClientQuery, c.Name, c.VHost, c.User) })
		if m.streams != nil {
			closed += m.streams.CloseConnections(r.Reason, func(c admin.Connection) bool { return selects(r.ClientQuery, c.Name, c.VHost, c.User) })
		}
		return closed
	}}
}

// CloseConnections implements admin.Clients.
func (m *Manager) CloseConnections(ctx context.Context, query admin.ClientQuery, reason string) (closed int) {
	for _, count := range askToClose().askAll(ctx, m, m.survey(ctx), closeRequest{query, reason}) {
		closed += count
	}
	return closed
}
