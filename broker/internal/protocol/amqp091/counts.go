package amqp091

import (
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue"
)

// PublishCounts counts messages from clients.
type PublishCounts struct {
	Published uint64
	// Routed counts one for each queue that a message was sent to.
	Routed uint64
	// Confirmable counts publishes in confirm mode, and Confirmed those acked.
	Confirmable, Confirmed uint64
	// Returned and Dropped count unroutable messages, mandatory and not.
	Returned, Dropped uint64
}

// DeliveryCounts counts messages to clients. Delivered and Got leave out no-ack ones.
type DeliveryCounts struct {
	Delivered, DeliveredNoAck uint64
	Got, GotNoAck, GotEmpty   uint64
	Redelivered, Acked        uint64
}

func (n *DeliveryCounts) add(m *DeliveryCounts) {
	n.Delivered += m.Delivered
	n.DeliveredNoAck += m.DeliveredNoAck
	n.Got += m.Got
	n.GotNoAck += m.GotNoAck
	n.GotEmpty += m.GotEmpty
	n.Redelivered += m.Redelivered
	n.Acked += m.Acked
}

// Counts counts messages in both directions.
type Counts struct {
	PublishCounts
	DeliveryCounts
}

const sizeBuckets = 8

// sizeBounds are those of RabbitMQ's histogram of message sizes.
func sizeBounds() [sizeBuckets]int { return [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8} }

type publishTally struct {
	PublishCounts
	sizes [sizeBuckets]uint64
	bytes uint64
}

func (t *publishTally) observeSize(size int) {
	t.bytes += uint64(size)
	for i, bound := range sizeBounds() {
		if size <= bound {
			t.sizes[i]++
			return
		}
	}
}

func (t *publishTally) add(u *publishTally) {
	t.Published += u.Published
	t.Routed += u.Routed
	t.Confirmable += u.Confirmable
	t.Confirmed += u.Confirmed
	t.Returned += u.Returned
	t.Dropped += u.Dropped
	t.bytes += u.bytes
	for i, n := range u.sizes {
		t.sizes[i] += n
	}
}

func (t *publishTally) histogram() meter.Histogram {
	h := meter.Histogram{Count: t.Published, Sum: float64(t.bytes)}
	var within uint64
	for i, bound := range sizeBounds() {
		within += t.sizes[i]
		h.Bounds, h.Within = append(h.Bounds, float64(bound)), append(h.Within, within)
	}
	return h
}

// tally is all that is counted for a channel, or for many.
type tally struct {
	publishTally
	kinds [queue.Stream + 1]DeliveryCounts
}

func (t *tally) add(u *tally) {
	t.publishTally.add(&u.publishTally)
	for kind := range t.kinds {
		t.kinds[kind].add(&u.kinds[kind])
	}
}

func (t *tally) counts() Counts {
	counts := Counts{PublishCounts: t.PublishCounts}
	for kind := range t.kinds {
		counts.add(&t.kinds[kind])
	}
	return counts
}

// Totals is what a node's AMQP clients have done since it started.
type Totals struct {
	Counts
	VHosts map[string]Counts
	ByKind [queue.Stream + 1]DeliveryCounts
	// Sizes is the distribution of published bodies, in bytes.
	Sizes meter.Histogram

	// These four are current numbers. A publisher is a channel that has published.
	Connections, Channels, Consumers, Publishers int

	ConnectionsOpened, ConnectionsClosed uint64
	ChannelsOpened, ChannelsClosed       uint64
	AuthAttempts, AuthFailures           uint64
	BytesIn, BytesOut                    uint64
}

// history keeps the counts of connections that have closed, under the server's lock.
type history struct {
	vhosts map[string]*tally
	// deleted sums the vhosts that no longer exist.
	deleted tally

	connectionsOpened, channelsOpened uint64
	authAttempts, authFailures        uint64
	bytesIn, bytesOut                 uint64
}

func (h *history) vhost(name string) *tally {
	if h.vhosts[name] == nil {
		h.vhosts[name] = new(tally)
	}
	return h.vhosts[name]
}

func (h *history) add(c *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := h.vhost(c.client.vhost)
	if c.past != nil {
		t.add(c.past)
	}
	for _, ch := range c.channels {
		t.add(&ch.tally)
	}
	h.channelsOpened += c.opened
	h.bytesIn += c.bytesIn.Load()
	h.bytesOut += c.out.written
}

func (s *Server) countLogin(succeeded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.history.authAttempts++; !succeeded {
		s.history.authFailures++
	}
}

// Totals sums all connections, closed ones included.
func (s *Server) Totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum, state := s.history, s.core.State()
	sum.vhosts = map[string]*tally{}
	for name, t := range s.history.vhosts {
		if state.VHost(name) == nil {
			s.history.deleted.add(t)
			delete(s.history.vhosts, name)
		} else {
			sum.vhost(name).add(t)
		}
	}
	totals := Totals{VHosts: map[string]Counts{}, Connections: s.open}
	for c := range s.conns {
		if c.admitted {
			sum.add(c)
			c.countMembers(&totals)
		}
	}
	all := s.history.deleted
	for name, t := range sum.vhosts {
		totals.VHosts[name] = t.counts()
		all.add(t)
	}
	totals.Counts, totals.ByKind, totals.Sizes = all.counts(), all.kinds, all.histogram()
	totals.ConnectionsOpened, totals.ConnectionsClosed = sum.connectionsOpened, sum.connectionsOpened-uint64(s.open)
	totals.ChannelsOpened = sum.channelsOpened
	totals.ChannelsClosed += s.history.channelsOpened
	totals.AuthAttempts, totals.AuthFailures = sum.authAttempts, sum.authFailures
	totals.BytesIn, totals.BytesOut = sum.bytesIn, sum.bytesOut
	return totals
}

func (c *conn) countMembers(totals *Totals) {
	c.mu.Lock()
	defer c.mu.Unlock()
	totals.Channels += len(c.channels)
	totals.ChannelsClosed += c.opened - uint64(len(c.channels))
	for _, ch := range c.channels {
		totals.Consumers += ch.consumerCount()
		if ch.tally.Published > 0 {
			totals.Publishers++
		}
	}
}
