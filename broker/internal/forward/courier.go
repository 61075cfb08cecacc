package forward

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

const (
	// A courier holds at most this many messages and about this many bytes.
	prefetch    = 1024
	creditBytes = 1 << 20

	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
	// idleLimit is how long a courier waits for more, so that an idle queue has none.
	idleLimit = 2 * time.Second
)

// courier is one subscription to an outbox. It works in rounds: it sends all that it
// holds, waits for the answers, and settles what is done. That keeps the order.
type courier struct {
	*Forwarder
	outbox   queue.Outbox
	consumer *shard.Consumer
	router   *core.Router
	wake     chan struct{}

	parcels []*parcel
	// blocked holds the targets that failed in the last round. Each gets only its
	// first message until that succeeds.
	blocked map[queue.ID]bool

	inbox struct {
		sync.Mutex
		arrived []*parcel
		outcome outcome
	}
}

// outcome is why a courier stops.
type outcome uint8

const (
	carrying outcome = iota
	finished
	interrupted // The subscription was lost, and the outbox may still have messages.
)

func newCourier(f *Forwarder, outbox queue.Outbox, link *shard.Link) *courier {
	c := &courier{Forwarder: f, outbox: outbox, router: f.Core.System(outbox.VHost).NewRouter(), wake: make(chan struct{}, 1)}
	c.consumer = link.NewConsumer(c)
	return c
}

// Deliver implements shard.Receiver.
func (c *courier) Deliver(e *queue.Event) {
	p := newParcel(e)
	c.inbox.Lock()
	defer c.inbox.Unlock()
	c.inbox.arrived = append(c.inbox.arrived, p)
}

// Flush implements shard.Receiver.
func (c *courier) Flush() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Ended implements shard.Receiver.
func (c *courier) Ended(end shard.End) {
	if end.Kind == queue.QueueDeleted {
		c.stop(finished)
	} else {
		c.stop(interrupted)
	}
}

func (c *courier) stop(why outcome) {
	c.inbox.Lock()
	c.inbox.outcome = why
	c.inbox.Unlock()
	c.Flush()
}

func (c *courier) collect() outcome {
	c.inbox.Lock()
	defer c.inbox.Unlock()
	c.parcels, c.inbox.arrived = append(c.parcels, c.inbox.arrived...), nil
	return c.inbox.outcome
}

func (c *courier) carry(ctx context.Context) outcome {
	subscription := queue.Subscription{Outbox: true, Prefetch: prefetch, Credit: creditBytes}
	c.consumer.Consume(shard.Queue{ID: c.outbox.Queue}, &subscription, func(reply queue.Reply, err error) {
		if err != nil {
			c.stop(interrupted)
		} else if reply.Status != queue.OK {
			c.stop(finished)
		}
	})
	for wait, retry := idleLimit, firstRetry; ; {
		select {
		case <-c.wake:
		case <-time.After(wait):
			if len(c.parcels) == 0 {
				return finished
			}
		case <-ctx.Done():
			return finished
		}
		if why := c.collect(); why != carrying {
			return why
		}
		if c.AwaitLease(ctx) != nil {
			return interrupted
		}
		switch progressed := c.round(ctx); {
		case len(c.parcels) == 0:
			wait, retry = idleLimit, firstRetry
		case progressed:
			wait, retry = 0, firstRetry
		default:
			wait, retry = retry, min(2*retry, lastRetry)
		}
	}
}

func (c *courier) close() {
	c.consumer.Close(0, queue.Untouched, nil)
	c.consumer.Link().Flush()
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
