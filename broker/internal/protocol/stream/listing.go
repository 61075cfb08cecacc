package stream

import (
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// counts are of messages. A sub-entry batch is one when published, as it has one
// id, and all of its messages when delivered.
type counts struct{ published, confirmed, errored, delivered uint64 }

func (c *counts) add(more counts) {
	c.published += more.published
	c.confirmed += more.confirmed
	c.errored += more.errored
	c.delivered += more.delivered
}

// totals are a node's figures since it started.
type totals struct {
	counts
	opened, closed            int64
	bytesIn, bytesOut         uint64
	publishers, subscriptions int
}

func (c *conn) addTo(t *totals) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.add(c.counts)
	t.bytesIn += c.bytesIn.Load()
	t.bytesOut += c.bytesOut.Load()
	t.publishers += len(c.publishers)
	t.subscriptions += len(c.subscriptions)
}

// Metrics returns the node's figures, closed connections included.
func (s *Server) Metrics() admin.ProtocolMetrics {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.history
	for c, admitted := range s.conns {
		if admitted {
			c.addTo(&t)
		}
	}
	return admin.ProtocolMetrics{
		Protocol: "stream", ConnectionsOpened: t.opened, ConnectionsClosed: t.closed,
		Publishers: int64(t.publishers), Consumers: int64(t.subscriptions), BytesReceived: int64(t.bytesIn), BytesSent: int64(t.bytesOut),
		Received: int64(t.published), ReceivedInConfirmMode: int64(t.published), Routed: int64(t.published - t.errored), Confirmed: int64(t.confirmed),
		Deliveries: map[string]admin.DeliveryMetrics{topology.Classic: {}, topology.Quorum: {}, topology.Stream: {ConsumeAutoAck: int64(t.delivered)}},
	}
}

// Connections lists this node's connections, in no order.
func (s *Server) Connections() (list []admin.Connection) {
	for _, c := range s.admitted() {
		list = append(list, c.describe())
	}
	return list
}

// Clients is Connections with what each has open. It leaves the lags to the caller.
func (s *Server) Clients() (list []admin.StreamClient) {
	for _, c := range s.admitted() {
		list = append(list, c.describeFully())
	}
	return list
}

func (c *conn) describe() admin.Connection {
	info := admin.Connection{
		Name: c.name, Node: c.server.Cluster.Name(), VHost: c.client.vhost, User: c.client.user, State: "running", Type: "network", Protocol: "stream",
		Mechanism: c.client.mechanism, ClientProperties: admin.Object{}, ProvidedName: c.client.properties["connection_name"],
		ConnectedAt: c.client.connectedAt.UnixMilli(), FrameMax: c.client.frameMax, Heartbeat: int(c.client.heartbeat / time.Second),
		Traffic: admin.Traffic{Received: int64(c.bytesIn.Load()), Sent: int64(c.bytesOut.Load())},
	}
	info.SetSocket(c.socket.LocalAddr(), c.socket.RemoteAddr(), c.client.tls)
	for name, value := range c.client.properties {
		info.ClientProperties[name] = value
	}
	if c.blocked.Load() {
		info.State = "blocked"
	} else if c.server.alarm.Load() != nil {
		info.State = "blocking"
	}
	return info
}

func (c *conn) describeFully() admin.StreamClient {
	info := c.describe()
	client := admin.StreamClient{Connection: info}
	details := admin.StreamConnectionDetails{
		ConnectionDetails: admin.ConnectionDetails{Name: info.Name, PeerHost: info.PeerHost, PeerPort: info.PeerPort}, Node: info.Node, User: info.User,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.publishers)) {
		p := c.publishers[id]
		client.Publishers = append(client.Publishers, admin.StreamPublisher{
			ID: int(id), Reference: p.reference, Queue: admin.Ref{Name: p.stream.Name, VHost: info.VHost}, Connection: details,
			Published: p.counts.published, Confirmed: p.counts.confirmed, Errored: p.counts.errored,
		})
	}
	for _, id := range slices.Sorted(maps.Keys(c.subscriptions)) {
		s, status := c.subscriptions[id], "up"
		if s.single && s.election.active() {
			status = "single_active"
		} else if s.single {
			status = "waiting"
		}
		client.Consumers = append(client.Consumers, admin.StreamConsumer{
			ID: int(id), Queue: admin.Ref{Name: s.stream.Name, VHost: info.VHost}, Connection: details, Properties: s.properties,
			Credits: s.credit, Consumed: s.delivered, Offset: s.next, Active: status != "waiting", Status: status,
		})
	}
	return client
}
