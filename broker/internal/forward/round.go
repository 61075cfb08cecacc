package forward

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// graceLimit is how long a courier that was told to stop still waits for the answers
// of its round. Each one that it misses means a message forwarded twice.
const graceLimit = time.Second

// parcel is a message on its way out of an outbox.
type parcel struct {
	delivery uint64
	cost     int64
	message  queue.Message

	answered []queue.ID // Targets that have it, or have refused it for good.
	stored   bool
	pending  bool // Something is left for another round.
}

func newParcel(e *queue.Event) *parcel {
	p := &parcel{delivery: e.Delivery, cost: e.Cost, message: e.Message}
	m := &p.message
	m.Exchange, m.RoutingKey = slices.Clone(m.Exchange), slices.Clone(m.RoutingKey)
	m.Properties, m.Body = slices.Clone(m.Properties), slices.Clone(m.Body)
	return p
}

// keys lists all that the message is routed by.
func (p *parcel) keys(properties *amqp.Properties) []string {
	keys := []string{string(p.message.RoutingKey)}
	if p.message.SoleKey {
		return keys
	}
	cc, _ := properties.Headers().Get("CC")
	for item := range cc.Items() {
		if key, ok := item.Text(); ok {
			keys = append(keys, key)
		}
	}
	return append(keys, p.message.BCC...)
}

// attempt is one publish of a parcel to one queue. Its tag is its index plus one.
type attempt struct {
	parcel *parcel
	target *topology.Queue
}

// round tries every parcel once, and reports whether any attempt succeeded.
func (c *courier) round(ctx context.Context) (progressed bool) {
	source := c.Core.State().QueueByID(c.outbox.Queue)
	atLeastOnce := source != nil && source.Config().AtLeastOnce
	attempts := c.plan(atLeastOnce)
	runs, complete := c.send(ctx, attempts)
	if !complete {
		return false
	}
	c.blocked = map[queue.ID]bool{}
	for _, run := range runs {
		for _, a := range attempts[run.First-1 : run.Last] {
			p := a.parcel
			switch {
			case run.OK:
				p.stored, p.answered, progressed = true, append(p.answered, a.target.ID), true
			// A delayed message waits for room, since its publisher can no longer be nacked.
			case run.Refused && !atLeastOnce && (source == nil || !source.Relay):
				p.answered = append(p.answered, a.target.ID)
				c.dropped(fmt.Sprintf("queue '%s' is full", a.target.Name))
			default:
				p.pending, c.blocked[a.target.ID] = true, true
			}
		}
	}
	c.settle()
	return progressed
}

// plan routes the parcels afresh, as the topology may have changed since the last round.
func (c *courier) plan(atLeastOnce bool) (attempts []attempt) {
	probed := map[queue.ID]bool{}
	for _, p := range c.parcels {
		targets, missing := c.route(p)
		if p.pending = false; missing != "" && len(p.answered) == 0 {
			if p.pending = atLeastOnce; !atLeastOnce {
				c.dropped(missing)
			}
		}
		for _, target := range targets {
			switch {
			case slices.Contains(p.answered, target.ID):
			case probed[target.ID]:
				p.pending = true
			default:
				probed[target.ID] = c.blocked[target.ID]
				attempts = append(attempts, attempt{p, target})
			}
		}
	}
	return attempts
}

// route returns the parcel's targets, or why there is none.
func (c *courier) route(p *parcel) (targets []*topology.Queue, missing string) {
	var properties amqp.Properties
	_ = properties.Index(p.message.Properties) // Checked when it was published.
	exchange := string(p.message.Exchange)
	if c.outbox.Relay {
		exchange = c.outbox.Name
	}
	route, err := c.router.RouteKeys(exchange, p.keys(&properties), &properties, c.outbox.Relay)
	if err != nil {
		return nil, fmt.Sprintf("exchange '%s' does not exist", exchange)
	}
	if route.Queues == 0 {
		return nil, fmt.Sprintf("exchange '%s' routes them to no queue", exchange)
	}
	var visited []string
	if !c.outbox.Relay {
		visited = p.message.CycleQueues()
	}
	for _, t := range route.Targets {
		for _, q := range t.Queues {
			if q.Relay || !slices.Contains(visited, q.Name) {
				targets = append(targets, q)
			} else if !slices.Contains(p.answered, q.ID) {
				p.answered = append(p.answered, q.ID)
				c.dropped(fmt.Sprintf("they would circle through queue '%s' for ever", q.Name))
			}
		}
	}
	return targets, ""
}

// send publishes to one queue at a time, so that each refusal names its queue.
func (c *courier) send(ctx context.Context, attempts []attempt) (runs []shard.Run, complete bool) {
	answers := make(chan shard.Run, len(attempts))
	publisher := &shard.Publisher{Confirm: func(runs []shard.Run) {
		for _, run := range runs {
			answers <- run
		}
	}}
	links := map[*shard.Link]struct{}{}
	for i, a := range attempts {
		link := c.Core.Link(a.target)
		links[link] = struct{}{}
		full := link.Publish(publisher, uint64(i+1), []shard.Queue{core.Ref(a.target)}, &a.parcel.message)
		if full && link.Wait(ctx, publisher) != nil {
			attempts = nil
			break
		}
	}
	for link := range links {
		link.Flush()
	}
	stop := ctx.Done()
	var giveUp <-chan time.Time
	for left := len(attempts); left > 0; {
		select {
		case run := <-answers:
			runs, left = append(runs, run), left-int(run.Last-run.First+1)
		case <-stop:
			stop, giveUp = nil, time.After(graceLimit)
		case <-giveUp:
			return nil, false
		}
	}
	return runs, len(links) == 0 || attempts != nil
}

// settle takes the parcels that are done out of the outbox.
func (c *courier) settle() {
	var credit int64
	c.parcels = slices.DeleteFunc(c.parcels, func(p *parcel) bool {
		if p.pending {
			return false
		}
		outcome := queue.Discard
		if p.stored {
			outcome = queue.Ack
		}
		c.consumer.Settle(p.delivery, p.delivery, outcome)
		credit += p.cost
		return true
	})
	if credit > 0 {
		c.consumer.Credit(credit)
		c.consumer.Link().Flush()
	}
}

func (c *courier) dropped(why string) {
	c.Meter.DeadLettersDropped.Add(1)
	title := "Dead letters dropped"
	if c.outbox.Relay {
		title = "Delayed messages dropped"
	}
	c.losses.add(loss{title, c.outbox.VHost, c.outbox.Name, why}, 1)
}
