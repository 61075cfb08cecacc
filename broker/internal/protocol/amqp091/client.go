package amqp091

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/clients"
)

// Protocol implements clients.Client.
func (c *conn) Protocol() string { return clients.AMQP091 }

// Describe implements clients.Client.
func (c *conn) Describe() admin.Connection {
	info := c.Socket.Describe()
	info.Protocol, info.Mechanism, info.ClientProperties = "AMQP 0-9-1", c.client.mechanism, admin.ObjectOf(c.client.properties)
	info.Heartbeat, info.FrameMax, info.ChannelMax = int(c.client.heartbeat/time.Second), c.client.frameMax, int(c.client.channelMax)
	c.mu.Lock()
	defer c.mu.Unlock()
	info.ChannelCount = len(c.channels)
	return info
}

// Blocked implements clients.Client.
func (c *conn) Blocked(reason string) {
	var notice amqp.Method = &amqp.ConnectionUnblocked{}
	if reason != "" {
		notice = &amqp.ConnectionBlocked{Reason: reason}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client.wantsBlocked {
		c.out.method(0, notice)
	}
}

// snapshot returns the open channels, and the counts of all the others.
func (c *conn) snapshot() (channels []*channel, past clients.Counts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.past != nil {
		past = *c.past
	}
	return slices.Collect(maps.Values(c.channels)), past
}

// Count implements clients.Client. A publisher is a channel that has published.
func (c *conn) Count(t *clients.Tally) {
	channels, past := c.snapshot()
	c.Socket.Count(t)
	t.Add(&past)
	for _, ch := range channels {
		counts := ch.counts()
		if t.Add(&counts); counts.Published > 0 {
			t.Publishers++
		}
		c.mu.Lock()
		t.Consumers += ch.consuming.count()
		c.mu.Unlock()
	}
}

// count needs the connection's lock.
func (k *consuming) count() int {
	switch {
	case k.channel.closed.Load():
		return 0
	case k.replyTo != nil:
		return len(k.byTag) + 1
	}
	return len(k.byTag)
}

// Channels implements clients.ChannelLister.
func (c *conn) Channels(of *admin.Connection) (list []clients.Channel) {
	channels, _ := c.snapshot()
	for _, ch := range channels {
		list = append(list, clients.Channel{Channel: ch.describe(of), Counts: ch.counts()})
	}
	return list
}

func (ch *channel) describe(of *admin.Connection) admin.Channel {
	c, state := ch.conn, ch.consuming.subscriber.State()
	info := admin.Channel{
		Name: fmt.Sprintf("%s (%d)", c.Name, ch.number), Number: int(ch.number), Node: of.Node, VHost: of.VHost, User: of.User, State: "running",
		Connection:     admin.ConnectionDetails{Name: of.Name, ProvidedName: of.ProvidedName, PeerHost: of.PeerHost, PeerPort: of.PeerPort},
		GlobalPrefetch: state.SharedPrefetch, Unacked: state.Unacked, Consumers: []admin.Consumer{},
	}
	c.mu.Lock()
	tx, consumers := ch.tx, maps.Clone(ch.consuming.byTag)
	info.Prefetch, info.ConsumerCount = int(ch.consuming.prefetch), ch.consuming.count()
	if f := ch.publishing.confirms; f != nil {
		info.Confirm, info.Unconfirmed = true, int(f.last.Load()-f.answered)
	}
	c.mu.Unlock()
	if info.Transactional = tx != nil; info.Transactional {
		info.Uncommitted, info.AcksUncommitted = tx.Uncommitted()
	}
	if ch.closed.Load() {
		info.State, consumers = "closing", nil
	}
	details := admin.ChannelDetails{ConnectionDetails: info.Connection, ConnectionName: of.Name, Node: of.Node, Number: info.Number, User: of.User}
	details.Name = info.Name
	for _, tag := range slices.Sorted(maps.Keys(consumers)) {
		s := consumers[tag]
		state := s.waiting.Consumer.State()
		info.Consumers = append(info.Consumers, admin.Consumer{
			Tag: tag, Queue: admin.Ref{Name: s.queue.Name, VHost: of.VHost}, Arguments: admin.ObjectOf(s.request.Arguments),
			AckRequired: !s.request.NoAck, Exclusive: s.exclusive, Prefetch: state.Prefetch, Unacked: state.Unacked,
			Timeout: state.Timeout, Active: true, Status: "up", Channel: details, ID: uint64(state.ID),
		})
	}
	return info
}
