package forward

import (
	"context"
	"slices"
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

	soonestRetry = 5 * time.Millisecond
	firstRetry   = 50 * time.Millisecond
	lastRetry    = time.Second
	// idleLimit is how long a courier waits for more, so that an idle queue has none.
	idleLimit = 2 * time.Second
)

// courier is one subscription to an outbox. It works in rounds: it offers all that it
// holds, waits for the answers, and settles what is done. What a target cannot take yet goes
// on that target's waitlist, and so does all that follows for it until the list is empty.
type courier struct {
	*Forwarder
	outbox   queue.Outbox
	consumer *shard.Consumer
	router   *core.Router
	wake     chan struct{}

	parcels []*parcel // Of the outbox.
	// source is the queue as it was last read, and waitlisted the set of its Waitlists.
	source     queue.ForwardingState
	waitlisted map[queue.Target]bool
	obstacles  map[queue.Target]*obstacle
	search     routeSearch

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
	c.waitlisted, c.obstacles = map[queue.Target]bool{}, map[queue.Target]*obstacle{}
	c.consumer = link.NewConsumer(c)
	return c
}

// Deliver implements shard.Receiver.
func (c *courier) Deliver(e *queue.Event) {
	p := newParcel(e.ID, &e.Message)
	p.delivery, p.cost = e.Delivery, e.Cost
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
	if end.Reason == shard.QueueDeleted {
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
		c.Flush() // There may be waitlists, and nothing in the outbox.
	})
	for wait := idleLimit; ; wait = c.nextWait() {
		select {
		case <-c.wake:
		case <-time.After(wait):
			if c.idle() {
				return finished
			}
		case <-ctx.Done():
			c.takeLastReceipts(ctx)
			return finished
		}
		if why := c.collect(); why != carrying {
			return why
		}
		if c.AwaitCurrent(ctx) != nil || c.readSource() != nil {
			return interrupted
		}
		if (&round{c, ctx, c.Core.State()}).run() != nil {
			return interrupted
		}
	}
}

func (c *courier) idle() bool { return len(c.parcels)+len(c.waitlisted) == 0 }

// nextWait returns how long to rest if nothing arrives, and forgets the obstacles that are past.
func (c *courier) nextWait() time.Duration {
	wait := lastRetry
	if c.idle() {
		wait = idleLimit
	}
	for id, obstacle := range c.obstacles {
		switch {
		case obstacle.offer != nil: // Its answer wakes the courier.
		case !c.waitlisted[id] && !slices.ContainsFunc(c.parcels, func(p *parcel) bool { return slices.Contains(p.waitFor, id) }):
			delete(c.obstacles, id)
		case !obstacle.retryAt.IsZero() && obstacle.goneSince.IsZero():
			wait = min(wait, max(time.Until(obstacle.retryAt), soonestRetry))
		}
	}
	return wait
}

// takeLastReceipts saves the next leader from repeating what has just arrived.
func (c *courier) takeLastReceipts(stopped context.Context) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, obstacle := range c.obstacles {
		if obstacle.offer != nil {
			obstacle.offer.await(ctx)
		}
	}
	_ = (&round{c, stopped, c.Core.State()}).takeReceipts() // It is sent, and not waited for.
}

func (c *courier) close() {
	c.consumer.Close(0, queue.Untouched, nil)
	c.consumer.Link().Flush()
}
