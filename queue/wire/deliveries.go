package wire

import "github.com/warrenmq/warren/internal/codec"

// Deliveries is a node's first-in, first-out store of Delivered events. It copies each
// once, and allocates nothing once it has grown. The zero value is empty.
type Deliveries struct {
	filling, draining []byte
	unread            codec.Reader // Of draining.
	count             int
	cost              int64
}

// Len returns how many events it holds.
func (d *Deliveries) Len() int { return d.count }

// Cost returns the sum of their costs.
func (d *Deliveries) Cost() int64 { return d.cost }

// Push adds a copy of an event that a Report has just decoded.
func (d *Deliveries) Push(e *Event) {
	start := len(d.filling) - 1 // Where its kind would be.
	d.filling = append(append(d.filling, e.head...), e.encoded...)
	d.filling[start+deliveryFlagsAt] &^= deliveryRepeated
	d.count++
	d.cost += e.Cost
}

// Pop decodes the oldest event into e, which is valid until the next Pop. There must be one.
func (d *Deliveries) Pop(e *Event) {
	if d.unread.Len() == 0 {
		d.filling, d.draining = d.draining[:0], d.filling
		d.unread = codec.NewReader(d.draining)
	}
	e.Kind = Delivered
	e.readDelivery(&d.unread, nil)
	d.count--
	d.cost -= e.Cost
}
