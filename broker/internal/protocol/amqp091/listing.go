package amqp091

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

// ConnectionInfo describes an open connection.
type ConnectionInfo struct {
	Name, VHost, User, Mechanism string
	// State is running, flow (slowed by a shard), blocking (an alarm is raised)
	// or blocked (it has published during an alarm).
	State             string
	Peer, Local       net.Addr
	TLS               *tls.ConnectionState
	ClientProperties  amqp.Table
	ConnectedAt       time.Time
	ChannelMax        int
	FrameMax          int
	Heartbeat         time.Duration
	Channels          int
	BytesIn, BytesOut uint64
}

// ChannelInfo describes an open channel.
type ChannelInfo struct {
	Name, Connection, VHost, User string
	Number                        int
	// State is running or closing.
	State                                string
	Confirm, Transactional               bool
	Prefetch, GlobalPrefetch             int
	Consumers, Unacked, Unconfirmed      int
	UncommittedMessages, UncommittedAcks int
	Counts
}

// ConsumerInfo describes a consumer of a queue.
type ConsumerInfo struct {
	Tag, VHost, Queue, User string
	Connection              string
	Channel                 int
	// ID is the shard's name for the consumer, or 0 for a plain reader of a stream.
	ID                     queue.ConsumerID
	AckRequired, Exclusive bool
	Prefetch, Unacked      int
	Arguments              amqp.Table
	// Timeout is how long a delivery may stay unsettled, in milliseconds; 0 is for ever.
	Timeout int64
}

// Connections lists this node's connections, in no order.
func (s *Server) Connections() []ConnectionInfo {
	var list []ConnectionInfo
	for _, c := range s.admittedConns() {
		list = append(list, c.describe())
	}
	return list
}

// Channels lists this node's channels, in no order.
func (s *Server) Channels() []ChannelInfo {
	var list []ChannelInfo
	for _, c := range s.admittedConns() {
		c.eachChannel(func(ch *channel) { list = append(list, ch.describe()) })
	}
	return list
}

// Consumers lists this node's consumers, in no order.
func (s *Server) Consumers() []ConsumerInfo {
	var list []ConsumerInfo
	for _, c := range s.admittedConns() {
		c.eachChannel(func(ch *channel) {
			for _, cons := range ch.consumers {
				list = append(list, cons.describe())
			}
		})
	}
	return list
}

func (c *conn) eachChannel(visit func(*channel)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		visit(ch)
	}
}

func (c *conn) describe() ConnectionInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := "running"
	switch {
	case c.blocked > 0:
		state = "blocked"
	case c.server.alarm.current.Load() != nil:
		state = "blocking"
	case c.throttled.Load() > 0:
		state = "flow"
	}
	return ConnectionInfo{
		Name: c.name, VHost: c.client.vhost, User: c.client.user, Mechanism: c.client.mechanism, State: state,
		Peer: c.socket.RemoteAddr(), Local: c.socket.LocalAddr(), TLS: c.client.tls,
		ClientProperties: c.client.properties, ConnectedAt: c.client.connectedAt,
		ChannelMax: int(c.client.channelMax), FrameMax: c.client.frameMax, Heartbeat: c.client.heartbeat,
		Channels: len(c.channels), BytesIn: c.bytesIn.Load(), BytesOut: c.out.written,
	}
}

func (ch *channel) describe() ChannelInfo {
	c := ch.conn
	info := ChannelInfo{
		Name: fmt.Sprintf("%s (%d)", c.name, ch.number), Connection: c.name, VHost: c.client.vhost, User: c.client.user,
		Number: int(ch.number), State: "running", Prefetch: int(ch.prefetch), GlobalPrefetch: int(ch.global.limit),
		Consumers: ch.consumerCount(), Unacked: ch.unacked.live, Counts: ch.tally.counts(),
	}
	if ch.closed.Load() {
		info.State = "closing"
	}
	if f := ch.confirms; f != nil {
		info.Confirm, info.Unconfirmed = true, int(f.last.Load()-f.answered)
	}
	if tx := ch.tx; tx != nil {
		info.Transactional, info.UncommittedMessages, info.UncommittedAcks = true, len(tx.publishes), len(tx.settles)
	}
	return info
}

func (ch *channel) consumerCount() int {
	if ch.replyTo != nil {
		return len(ch.consumers) + 1
	}
	return len(ch.consumers)
}

func (cons *consumer) describe() ConsumerInfo {
	c := cons.channel.conn
	info := ConsumerInfo{
		Tag: cons.tag, VHost: c.client.vhost, Queue: cons.queue.Name, User: c.client.user,
		Connection: c.name, Channel: int(cons.channel.number), AckRequired: !cons.noAck, Exclusive: cons.exclusive,
		Prefetch: int(cons.prefetch), Unacked: cons.unsettled, Arguments: cons.arguments,
	}
	if cons.kind == queue.Quorum && !cons.noAck {
		own, _ := cons.integerArgument("x-consumer-timeout", 0) // It was checked at the start.
		info.Timeout = cmp.Or(own, cons.queue.Config().ConsumerTimeout, c.server.settings.Protocol.ConsumerTimeout.Milliseconds())
	}
	if remote, ok := cons.feed.(*shard.Consumer); ok {
		info.ID = remote.ID()
	}
	return info
}
