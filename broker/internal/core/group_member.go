package core

import (
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// joinGroup makes the consumer a member of a stream's group, which its shard serves like a queue.
func (c *Consumer) joinGroup(request *wire.Subscription, done shard.Done) {
	request.Group, request.GroupStart, request.SingleActive = c.options.Group, c.options.Start.Encode(), c.options.SingleActive
	c.attach(&converter{receiver: receiver{c}}).Consume(Ref(c.queue), request, done)
}

// converter is the receiver of a group's member, which may be sent messages in another
// protocol's format. It converts them on a goroutine of its own, because the goroutine
// that delivers serves a whole shard. The consumer's window bounds what waits here.
type converter struct {
	receiver
	waiting []*wire.Event // Guarded by the subscriber's lock.
}

func (v *converter) Deliver(e *wire.Event) {
	if !v.postpone(e) {
		v.receiver.Deliver(e)
	}
}

// postpone takes a delivery that must be converted, or that must stay behind one.
func (v *converter) postpone(e *wire.Event) bool {
	v.subscriber.mu.Lock()
	defer v.subscriber.mu.Unlock()
	if e.Message.Format != message.StreamEntries && !v.converting {
		return false
	}
	if v.waiting = append(v.waiting, cloneEvent(e)); !v.converting {
		v.converting = true
		go v.run()
	}
	return true
}

func (v *converter) run() {
	defer v.subscriber.session.surviveBug()
	for events := v.take(); events != nil; events = v.take() {
		for _, e := range events {
			if e.Message.Format == message.StreamEntries {
				v.options.Convert(&e.Message)
			}
			v.receiver.Deliver(e)
		}
		v.Flush()
	}
}

func (v *converter) take() (events []*wire.Event) {
	s := v.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	events, v.waiting = v.waiting, nil
	if v.converting = events != nil; !v.converting {
		v.retireIfSpent()
		s.links.flush()
	}
	return events
}
