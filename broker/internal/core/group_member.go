package core

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// fetchPause is how long a member waits when no replica could give it a batch.
	fetchPause = 20 * time.Millisecond
	// mostPrepaid is a full window and one message. The first feature level charges a member for
	// each message of a batch. If the node misses those deliveries and the level rises, they come
	// again as references, and the shard has to get back all that it charged.
	mostPrepaid = largestWindow + streamentry.MaxExpanded
)

// joinGroup makes the consumer a member of a stream's group, which its shard serves like a queue.
func (c *Consumer) joinGroup(request *wire.Subscription, done shard.Done) {
	request.Group, request.GroupStart, request.SingleActive = c.options.Group, c.options.Start.Encode(), c.options.SingleActive
	core := c.subscriber.session.core
	v := &converter{receiver: receiver{c}, credit: request.Credit, batches: core.streams.OpenBatches(shard.ID(c.queue.Shard), c.queue.ID)}
	if core.State().FeatureLevel() < feature.Safekeeping {
		v.uncharged = -mostPrepaid
	}
	v.source = c.attach(v)
	c.source = v
	c.remote.Consume(Ref(c.queue), request, done)
}

// converter stands between a group's member and its shard, which may send messages in another
// protocol's format, or only refer to them within a batch. It expands and converts them on a
// goroutine of its own, because the goroutine that delivers serves a whole shard.
//
// The shard's credit bounds what waits here. The shard cannot know the size of a message that it
// refers to, so the converter keeps the consumer's window itself, by the true sizes.
//
// All that the shard says reaches the consumer in order. If a cancel overtook deliveries, they
// would go back to the group after later messages had gone to its next member.
type converter struct {
	source
	receiver receiver

	mu      sync.Mutex
	running bool
	ended   bool // Waiting deliveries go back, instead of to the client.
	paused  bool // The same, until the budget has room again.
	waiting wire.Deliveries
	newest  uint64 // The offset of the last of them.
	taken   int    // How many have left waiting.
	steps   []step
	// credit is what is left of the window, and uncharged the part of what has been taken from it
	// that the shard knows nothing of, and so must not be given back.
	credit, uncharged int64

	// These belong to the goroutine.
	event   wire.Event
	batches *streams.BatchReader
}

// step is something other than a delivery. It runs once so many deliveries have been taken.
type step struct {
	after int
	run   func()
}

// Deliver implements shard.Receiver.
func (v *converter) Deliver(e *wire.Event) {
	v.mu.Lock()
	direct := e.Message.Format == message.AMQP091 && v.idle()
	if direct {
		v.credit -= e.Cost
	} else {
		v.waiting.Push(e)
		v.newest = uint64(e.ID)
		v.wake()
	}
	v.mu.Unlock()
	if direct {
		v.receiver.Deliver(e)
	}
}

// Flush implements shard.Receiver.
func (v *converter) Flush() { v.receiver.Flush() }

// Ended implements shard.Receiver.
func (v *converter) Ended(end shard.End) {
	v.end()
	v.inOrder(func() { v.receiver.Ended(end) })
}

// Cancel implements source.
func (v *converter) Cancel(done shard.Done) {
	v.source.Cancel(func(reply wire.Reply, err error) { v.inOrder(func() { done(reply, err) }) })
}

// Credit implements source.
func (v *converter) Credit(bytes int64) {
	v.mu.Lock()
	withheld := max(0, min(v.uncharged, bytes))
	v.paused = v.receiver.pause.active
	v.credit, v.uncharged = v.credit+bytes, v.uncharged-withheld
	v.wake()
	v.mu.Unlock()
	if bytes != withheld {
		v.source.Credit(bytes - withheld)
	}
}

// end stops the wait for a client that may never read again.
func (v *converter) end() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ended = true
	v.wake()
}

// idle is called with the lock held. It stays true until the caller adds something, because a
// link runs one callback at a time.
func (v *converter) idle() bool { return !v.running && v.waiting.Len() == 0 }

func (v *converter) inOrder(run func()) {
	v.mu.Lock()
	idle := v.idle()
	if !idle {
		v.steps = append(v.steps, step{v.taken + v.waiting.Len(), run})
	}
	v.mu.Unlock()
	if idle {
		run()
	}
}

// canTake and wake are called with the lock held.
func (v *converter) canTake() bool {
	return v.waiting.Len() > 0 && (v.credit > 0 || v.ended || v.paused)
}

func (v *converter) wake() {
	if !v.running && v.canTake() {
		v.running = true
		go v.run()
	}
}

func (v *converter) run() {
	defer v.receiver.subscriber.session.surviveBug()
	for run := v.next(); run != nil; run = v.next() {
		run()
	}
	v.Flush()
}

// next returns what to do next. If that is nothing, the goroutine has to end.
func (v *converter) next() func() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.steps) > 0 && v.steps[0].after == v.taken {
		run := v.steps[0].run
		v.steps = v.steps[1:]
		return func() {
			v.Flush()
			run()
		}
	}
	if v.canTake() {
		v.waiting.Pop(&v.event)
		v.taken++
		return v.passOn
	}
	v.running, v.event = false, wire.Event{}
	if v.batches.Rest(); v.waiting.Len() == 0 {
		v.waiting = wire.Deliveries{}
	}
	return nil
}

// passOn gives the consumer the event that was just taken.
func (v *converter) passOn() {
	e := &v.event
	if v.turnBackIfPaused(e) {
		return
	}
	expanded, ok := v.resolve(e)
	if !ok {
		v.giveBack(e)
		return
	}
	e.Cost += expanded
	v.mu.Lock()
	v.credit, v.uncharged = v.credit-e.Cost, v.uncharged+expanded
	v.mu.Unlock()
	if e.Message.Format == message.StreamEntries {
		v.receiver.options.Convert(&e.Message)
	}
	v.receiver.Deliver(e)
}

// turnBackIfPaused spares expanding a message that the budget has no room for.
func (v *converter) turnBackIfPaused(e *wire.Event) bool {
	c := v.receiver.Consumer
	c.subscriber.mu.Lock()
	defer c.subscriber.mu.Unlock()
	if !c.pause.active || c.stopped {
		return false
	}
	v.mu.Lock()
	v.credit -= e.Cost
	v.mu.Unlock()
	c.turnBack(e)
	return true
}

// resolve replaces a reference with its message, and returns the size of that. It reports false
// if the delivery is not to reach the client.
func (v *converter) resolve(e *wire.Event) (expanded int64, ok bool) {
	for ctx := v.receiver.subscriber.session.core.life; ctx.Err() == nil; clock.Sleep(ctx, fetchPause) {
		v.mu.Lock()
		ended, newest := v.ended, v.newest
		v.mu.Unlock()
		if ended || e.Message.Format != message.BatchReference {
			return 0, !ended
		}
		batch := e.Message.Batch()
		if uint64(e.ID) == batch.First {
			v.Flush() // The next batch may have to wait for room.
		}
		body, err := v.batches.Resolve(ctx, batch, uint64(e.ID), newest)
		if err == nil {
			e.Message = message.Message{Format: message.StreamEntries, Body: body}
			return int64(len(body)), true
		} else if errors.Is(err, streams.ErrRemoved) {
			break // The group has taken the delivery back since, as a reset does.
		}
		v.Flush()
	}
	return 0, false
}

func (v *converter) giveBack(e *wire.Event) {
	c := v.receiver.Consumer
	c.subscriber.mu.Lock()
	defer c.subscriber.mu.Unlock()
	if !c.retired { // Otherwise its close covers this delivery.
		v.Settle(e.Delivery, e.Delivery, wire.Untouched)
		v.source.Credit(e.Cost)
		c.link.Flush()
	}
}
