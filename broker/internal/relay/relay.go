// Package relay is how the broker itself moves messages: it takes them from a Source, offers
// them to queues through a Window, awaits each Receipt, and then settles them at the source.
// Its users decide where a message goes, and what becomes of one that is refused. The two
// halves are independent, so messages may also come from a file or from another broker.
//
// Invariant: a message stays at its source until it is settled, and a receipt accepts it only
// once its target has stored it. So a crash can repeat a message, and cannot lose one.
//
// A Source or a Window belongs to one goroutine.
package relay

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const stopGrace = 2 * time.Second

// Held is a copy of a message that its source still has.
type Held struct {
	message.Message
	ID wire.MessageID
	// Outcome is how it is to be settled.
	Outcome wire.Outcome
	// Delivery is its number at the Source that took it, or 0 if it was read in another way.
	Delivery uint64
	cost     int64
}

// Size returns roughly how much memory the message takes.
func (m *Held) Size() int { return len(m.Properties) + len(m.Body) }

// FindTarget returns the queue of that name in a virtual host, or nil. The host may be nil.
func FindTarget(state *topology.State, v *topology.VHost, target wire.Target) *topology.Queue {
	switch {
	case v == nil:
	case !target.DelayQueue:
		return v.Queue(target.Name)
	case v.Exchange(target.Name) != nil:
		return state.QueueByID(v.Exchange(target.Name).DelayQueue)
	}
	return nil
}

// Linger returns a context that ends a little later than ctx, for the same cause. Whoever is
// told to stop awaits its last receipts that long, since each one saves a repeat.
func Linger(ctx context.Context) context.Context {
	lingering, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		time.AfterFunc(stopGrace, func() { cancel(context.Cause(ctx)) })
	})
	return lingering
}
