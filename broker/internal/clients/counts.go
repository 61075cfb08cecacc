package clients

import (
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/queue/wire"
)

const sizeBuckets = 8

// sizeBounds are those of RabbitMQ's histogram of message sizes.
func sizeBounds() [sizeBuckets]int { return [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8} }

// PublishCounts counts messages from clients.
type PublishCounts struct {
	Published uint64
	// Routed counts one for each queue that a message was sent to.
	Routed uint64
	// Confirmable counts the publishes that asked for a confirm, and Confirmed those that were stored.
	Confirmable, Confirmed uint64
	// Returned and Dropped count unroutable messages, mandatory and not.
	Returned, Dropped uint64

	sizes [sizeBuckets + 1]uint64 // The last counts the bodies above every bound.
	bytes uint64
}

// ObserveSize records the size of a published body.
func (n *PublishCounts) ObserveSize(size int) {
	n.bytes += uint64(size)
	bucket, bounds := 0, sizeBounds()
	for bucket < sizeBuckets && size > bounds[bucket] {
		bucket++
	}
	n.sizes[bucket]++
}

// Sizes returns the distribution of the sizes that were observed.
func (n *PublishCounts) Sizes() meter.Histogram {
	h := meter.Histogram{Sum: float64(n.bytes)}
	for i, bound := range sizeBounds() {
		h.Count += n.sizes[i]
		h.Bounds, h.Within = append(h.Bounds, float64(bound)), append(h.Within, h.Count)
	}
	h.Count += n.sizes[sizeBuckets]
	return h
}

// Add adds m to n.
func (n *PublishCounts) Add(m *PublishCounts) {
	n.Published += m.Published
	n.Routed += m.Routed
	n.Confirmable += m.Confirmable
	n.Confirmed += m.Confirmed
	n.Returned += m.Returned
	n.Dropped += m.Dropped
	n.bytes += m.bytes
	for i, count := range m.sizes {
		n.sizes[i] += count
	}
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

// DeliveriesByKind is indexed by the kind of queue.
type DeliveriesByKind [wire.Stream + 1]DeliveryCounts

// Add adds m to n.
func (n *DeliveriesByKind) Add(m *DeliveriesByKind) {
	for kind := range n {
		n[kind].add(&m[kind])
	}
}

// Sum returns the deliveries from all kinds of queue.
func (n DeliveriesByKind) Sum() (sum DeliveryCounts) {
	for kind := range n {
		sum.add(&n[kind])
	}
	return sum
}

// Counts counts messages in both directions.
type Counts struct {
	PublishCounts
	Deliveries DeliveriesByKind
}

// Add adds m to n.
func (n *Counts) Add(m *Counts) {
	n.PublishCounts.Add(&m.PublishCounts)
	n.Deliveries.Add(&m.Deliveries)
}
