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

// StreamServer is the server of the stream protocol.
type StreamServer interface {
	// Connections leaves the node's name and the rates to the caller.
	Connections() []admin.Connection
	Clients() []admin.StreamClient
	CloseConnections(reason string, match func(admin.Connection) bool) int
	SetBlocked(reason string)
	Metrics() admin.ProtocolMetrics
}

// protocolServers presents the servers of all protocols as one.
type protocolServers struct {
	amqp *amqp091.Server
	// streams is nil on a node without a stream listener.
	streams StreamServer
}

func (ps *protocolServers) block(reason string) {
	ps.amqp.SetBlocked(reason)
	if ps.streams != nil {
		ps.streams.SetBlocked(reason)
	}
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

func (ps *protocolServers) connections() (connections []admin.Connection) {
	if ps.streams != nil {
		connections = ps.streams.Connections()
	}
	for _, info := range ps.amqp.Connections() {
		connections = append(connections, showConnection(&info))
	}
	return connections
}

func (ps *protocolServers) connectionCount() (count int64) {
	for _, p := range ps.metrics() {
		count += p.ConnectionsOpened - p.ConnectionsClosed
	}
	return count
}

func (ps *protocolServers) streamClients() []admin.StreamClient {
	if ps.streams == nil {
		return nil
	}
	return ps.streams.Clients()
}

func (ps *protocolServers) closeConnections(_ context.Context, r closeRequest) int {
	closed := ps.amqp.CloseConnections(r.Reason, func(c amqp091.ConnectionInfo) bool { return selects(r.ClientQuery, c.Name, c.VHost, c.User) })
	if ps.streams != nil {
		closed += ps.streams.CloseConnections(r.Reason, func(c admin.Connection) bool { return selects(r.ClientQuery, c.Name, c.VHost, c.User) })
	}
	return closed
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

// clientRow is what a channel, or all the clients of a node or a vhost, have done.
func clientRow(n amqp091.Counts) []int64 {
	return signed(n.Published, n.Confirmed, n.Returned, n.Dropped, n.Delivered+n.DeliveredNoAck+n.Got+n.GotNoAck,
		n.Delivered, n.DeliveredNoAck, n.Got, n.GotNoAck, n.GotEmpty, n.Redelivered, n.Acked)
}

// totals adds up both protocols.
func (ps *protocolServers) totals() amqp091.Totals {
	totals := ps.amqp.Totals()
	if ps.streams != nil {
		s := ps.streams.Metrics()
		totals.Published += uint64(s.Received)
		totals.Confirmed += uint64(s.Confirmed)
		totals.DeliveredNoAck += uint64(s.Deliveries["stream"].ConsumeAutoAck + s.Deliveries["stream"].ConsumeManualAck)
		totals.ConnectionsOpened += uint64(s.ConnectionsOpened)
		totals.ConnectionsClosed += uint64(s.ConnectionsClosed)
		totals.Connections += int(s.ConnectionsOpened - s.ConnectionsClosed)
		totals.Consumers += int(s.Consumers)
	}
	return totals
}

func (ps *protocolServers) metrics() []admin.ProtocolMetrics {
	t := ps.amqp.Totals()
	deliveries := func(n amqp091.DeliveryCounts) admin.DeliveryMetrics {
		return admin.DeliveryMetrics{
			ConsumeManualAck: int64(n.Delivered), ConsumeAutoAck: int64(n.DeliveredNoAck), GetManualAck: int64(n.Got), GetAutoAck: int64(n.GotNoAck),
			GetEmpty: int64(n.GotEmpty), Redelivered: int64(n.Redelivered), Acked: int64(n.Acked),
		}
	}
	protocols := []admin.ProtocolMetrics{{
		Protocol: "amqp091", ConnectionsOpened: int64(t.ConnectionsOpened), ConnectionsClosed: int64(t.ConnectionsClosed),
		ChannelsOpened: int64(t.ChannelsOpened), ChannelsClosed: int64(t.ChannelsClosed),
		Publishers: int64(t.Publishers), Consumers: int64(t.Consumers), BytesReceived: int64(t.BytesIn), BytesSent: int64(t.BytesOut),
		Received: int64(t.Published), ReceivedInConfirmMode: int64(t.Confirmable), Routed: int64(t.Routed), Confirmed: int64(t.Confirmed),
		UnroutableDropped: int64(t.Dropped), UnroutableReturned: int64(t.Returned), Sizes: t.Sizes,
		Deliveries: map[string]admin.DeliveryMetrics{
			topology.Classic: deliveries(t.ByKind[queue.Classic]), topology.Quorum: deliveries(t.ByKind[queue.Quorum]), topology.Stream: deliveries(t.ByKind[queue.Stream]),
		},
	}}
	if ps.streams != nil {
		protocols = append(protocols, ps.streams.Metrics())
	}
	return protocols
}
