package core

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// joinGroup makes the consumer a member of a stream's group, which its shard serves like a queue.
func (c *Consumer) joinGroup(request *wire.Subscription, done shard.Done) {
	request.Group, request.GroupStart, request.SingleActive = c.options.Group, c.options.Start.Encode(), c.options.SingleActive
	v := &converter{receiver: receiver{c}}
	v.source = c.attach(v)
	c.source = v
	c.remote.Consume(Ref(c.queue), request, done)
}

// converter stands between a group's member and its shard, which may send messages in another
// protocol's format. It converts them on a goroutine of its own, because the goroutine that
// delivers serves a whole shard. The consumer's window bounds what waits here.
//
// All that the shard says reaches the consumer in order. If a cancel overtook deliveries, they
// would go back to the group after later messages had gone to its next member.
type converter struct {
	source
	receiver receiver

	mu      sync.Mutex
	running bool
	waiting []func()
}

// Deliver implements shard.Receiver.
func (v *converter) Deliver(e *wire.Event) {
	if e.Message.Format != message.StreamEntries && v.idle() {
		v.receiver.Deliver(e)
		return
	}
	kept := cloneEvent(e)
	v.later(func() {
		if kept.Message.Format == message.StreamEntries {
			v.receiver.options.Convert(&kept.Message)
		}
		v.receiver.Deliver(kept)
	})
}

// Flush implements shard.Receiver.
func (v *converter) Flush() { v.receiver.Flush() }

// Ended implements shard.Receiver.
func (v *converter) Ended(end shard.End) { v.inOrder(func() { v.receiver.Ended(end) }) }

// Cancel implements source.
func (v *converter) Cancel(done shard.Done) {
	v.source.Cancel(func(reply wire.Reply, err error) { v.inOrder(func() { done(reply, err) }) })
}

// idle stays true until the caller adds a step, because a link runs one callback at a time.
func (v *converter) idle() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !v.running
}

func (v *converter) inOrder(step func()) {
	if v.idle() {
		step()
	} else {
		v.later(step)
	}
}

func (v *converter) later(step func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.waiting = append(v.waiting, step); !v.running {
		v.running = true
		go v.run()
	}
}

func (v *converter) run() {
	defer v.receiver.subscriber.session.surviveBug()
	for steps := v.take(); steps != nil; steps = v.take() {
		for _, step := range steps {
			step()
		}
		v.Flush()
	}
}

func (v *converter) take() (steps []func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	steps, v.waiting = v.waiting, nil
	v.running = steps != nil
	return steps
}
