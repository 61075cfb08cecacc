package core

import (
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/wire"
)

// Sink is a protocol's end of a consumer or a get. Its methods run on a shard's apply
// goroutine or on the mesh's reader, so they may copy bytes and no more. None may block,
// and only Ended may call the core.
type Sink interface {
	// Started comes before the first delivery, and before that of each get. ready counts the messages left in the queue.
	Started(c *Consumer, ready uint64)
	// Fits reports whether the client can be sent the message at all.
	Fits(e *wire.Event) bool
	// Deliver takes a message, whose bytes are valid during the call. The protocol reports
	// it to Session.Written once it has left, which is what lets more come.
	Deliver(tag uint64, e *wire.Event)
	// Flush follows each burst of deliveries.
	Flush()
	// Reachable returns the highest Event.Delivery that can still reach the client. That is
	// AllReachable until the client's socket is broken.
	Reachable() uint64
	// Ended says that the consumer was stopped from the queue's side.
	Ended(End)
}

// AllReachable is what Sink.Reachable returns for a client that is still there.
const AllReachable = ^uint64(0)

// End says why a consumer was stopped.
type End struct {
	shard.End
	// Stopped says that the client expected no more deliveries anyway.
	Stopped bool
}

// Lost reports whether this node lost contact with the queue, which has requeued all that
// the consumer held. Err may say more.
func (e End) Lost() bool { return e.Reason == shard.Lost }

// TimedOut reports whether a delivery stayed unsettled for more than Timeout milliseconds.
func (e End) TimedOut() bool { return e.Reason == shard.TimedOut }

// receiver is a Consumer as its shard's link sees it.
type receiver struct{ *Consumer }

func (r receiver) Deliver(e *wire.Event) {
	c, s := r.Consumer, r.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.retired || s.closed: // Its close covers this delivery.
	case c.poll != nil:
		c.keepPolled(e)
	case c.ahead.recalls == 0 && !c.stopped && !c.sink.Fits(e) && r.park(e):
	case c.ahead.recalls == 0 && !c.stopped && !c.admit(e.Cost):
		c.turnBack(e)
	case c.ahead.intercept(e):
	case c.stopped:
		c.source.Settle(e.Delivery, e.Delivery, wire.Untouched)
		c.link.Flush()
	case c.get != nil:
		c.get.message = cloneEvent(e)
	case c.pooled && s.shared.full():
		s.shared.held.push(c, cloneEvent(e))
	default:
		c.deliver(e)
	}
}

// park sets aside a message that the client cannot be sent, and reports whether the cluster
// is able to. Otherwise the message would break the connection and come first again, for ever.
func (r receiver) park(e *wire.Event) bool {
	if r.subscriber.session.core.State().FeatureLevel() < feature.Safekeeping {
		return false
	}
	r.source.Settle(e.Delivery, e.Delivery, wire.Park)
	r.source.Credit(e.Cost)
	r.link.Flush()
	if r.get != nil {
		r.get.parked = true
	}
	return true
}

func (r receiver) Flush() { r.sink.Flush() }

func (r receiver) Ended(end shard.End) {
	defer r.subscriber.session.surviveBug()
	if stopped, news := r.end(end.Reason); news {
		r.sink.Ended(End{end, stopped})
	}
}

func (r receiver) end(reason shard.EndReason) (wasStopped, news bool) {
	c, s := r.Consumer, r.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.retired {
		return true, false
	}
	wasStopped, c.takenBack = c.stopped || c.servesGets(), reason != shard.QueueDeleted
	c.stop()
	s.returnHeld(c)
	if reason == shard.TimedOut {
		c.leavePool() // The client may never settle what timed out.
		c.retireIfSpent()
	} else {
		c.retire()
	}
	s.shared.release()
	s.links.flush()
	return wasStopped, true
}

func cloneEvent(e *wire.Event) *wire.Event {
	clone := *e
	clone.Message = e.Message.Clone()
	return &clone
}
