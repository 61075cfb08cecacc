package stream

import (
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/queue/wire"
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

// Protocol implements clients.Client.
func (c *conn) Protocol() string { return clients.Stream }

// Blocked implements clients.Client. The protocol has no way to tell the client.
func (c *conn) Blocked(string) {}

// Count implements clients.Client.
func (c *conn) Count(t *clients.Tally) {
	c.Socket.Count(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.counts
	t.PublishCounts.Add(&clients.PublishCounts{Published: n.published, Confirmable: n.published, Routed: n.published - n.errored, Confirmed: n.confirmed})
	t.Deliveries[wire.Stream].DeliveredNoAck += n.delivered
	t.Publishers += len(c.publishers)
	t.Consumers += len(c.subscriptions)
}

// Describe implements clients.Client.
func (c *conn) Describe() admin.Connection {
	info := c.Socket.Describe()
	info.Protocol, info.Mechanism, info.ClientProperties = "stream", c.client.mechanism, admin.Object{}
	info.FrameMax, info.Heartbeat = c.client.frameMax, int(c.client.heartbeat/time.Second)
	for name, value := range c.client.properties {
		info.ClientProperties[name] = value
	}
	return info
}

// Streams implements clients.StreamLister.
func (c *conn) Streams(info admin.Connection) admin.StreamClient {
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
