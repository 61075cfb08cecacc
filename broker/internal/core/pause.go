package core

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/wire"
)

// pause is the state of a consumer that the budget has had no room for.
//
// Credit cannot prevent that: a shard sends a message of any size for one byte of it, and most
// consumers have credit and are idle. So the node closes the consumer's window, and gives back
// untouched whatever is already on its way. The window opens again once there is room.
type pause struct {
	active bool
	// drained says that the shard has closed the window, and all that it sent before has arrived.
	drained bool
	cost    int64 // Of the delivery that did not fit.
}

// shutCredit is taken from a consumer to stop its shard from sending. Closing its window is not
// enough, because the shard and a group member's converter count different sizes.
const shutCredit = 1 << 40

// errNoRoomForGet refuses a get that the budget cannot keep a record of.
var errNoRoomForGet error = refusal.Errorf(refusal.Invalid, "the node has no memory for more unacknowledged gets on this channel: acknowledge sooner")

// pauses is a session's paused consumers. While there are any, a goroutine looks for room for them.
type pauses struct {
	consumers []*Consumer
	running   bool
	changed   wake.Signal
}

// turnBack returns a delivery that was not admitted to its queue.
func (c *Consumer) turnBack(e *wire.Event) {
	s := c.subscriber
	if c.ahead.grant != nil && c.full() && !c.pause.active {
		// It was only read ahead. Were the grant to stay, each later message would be sent twice too.
		c.ahead.recall()
		c.ahead.intercept(e)
		s.links.flush()
		return
	}
	c.dropPromise()
	c.source.Settle(e.Delivery, e.Delivery, wire.Untouched)
	if c.get != nil {
		c.get.parked, s.getCost = true, e.Cost
		c.link.Flush()
		return
	}
	if c.window.owed += e.Cost; c.pause.active {
		return
	}
	c.pause = pause{active: true, cost: e.Cost}
	c.source.Credit(c.window.resize(0, &s.grown))
	c.remote.Credit(-shutCredit)
	c.afterShard(func() {
		c.pause.drained = true
		s.pauses.changed.Raise()
	})
	s.pauses.consumers = append(s.pauses.consumers, c)
	if !s.pauses.running {
		s.pauses.running = true
		go s.session.resumePaused()
	}
}

// afterShard runs then under the lock, once the shard has applied the commands so far and the
// consumer has been handed the deliveries that they led to.
func (c *Consumer) afterShard(then func()) {
	s := c.subscriber
	locked := func() {
		defer s.session.surviveBug()
		s.mu.Lock()
		defer s.mu.Unlock()
		then()
		c.link.Flush()
	}
	v, converts := c.source.(*converter)
	// The request fails only if the link is reset, which ends the consumer too.
	c.link.Request(shard.Queue{}, func(b *wire.Batch, id wire.RequestID) { b.Inspect(id, c.queue.ID, false) }, func(wire.Reply, error) {
		if converts {
			v.inOrder(locked)
		} else {
			locked()
		}
	})
}

// resumePaused serves the session's paused consumers in turn, until there are none.
func (s *Session) resumePaused() {
	defer s.surviveBug()
	s.CountSlowed(+1)
	defer s.CountSlowed(-1)
	for {
		due, left := s.takeResumable()
		if !left {
			return
		}
		for _, c := range due {
			if c.resume(s.life) != nil {
				return
			}
		}
		// Other sessions make room without telling this one.
		if len(due) == 0 && !clock.SleepOrWake(s.life, clock.UntilBeat(clock.Beat), s.consuming.pauses.changed) {
			return
		}
	}
}

// takeResumable returns the consumers that wait for nothing but room in the outflow.
func (s *Session) takeResumable() (due []*Consumer, left bool) {
	s.consuming.mu.Lock()
	defer s.consuming.mu.Unlock()
	p := &s.consuming.pauses
	p.consumers = slices.DeleteFunc(p.consumers, func(c *Consumer) bool {
		ready := !c.stopped && c.pause.drained && !c.mustHoldBack() && c.mayResume()
		if ready {
			due = append(due, c)
		}
		return ready || c.stopped
	})
	p.running = len(due)+len(p.consumers) > 0
	return due, p.running
}

func (c *Consumer) resume(ctx context.Context) error {
	s := c.subscriber
	s.mu.Lock()
	cost := c.pause.cost
	size := min(firstWindow, s.outflow.windowLimit(), cost*int64(max(1, c.roomForUnacked())))
	s.mu.Unlock()
	if err := c.awaitOutflow(ctx, max(size, cost)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.pause = pause{}
	c.source.Credit(c.window.resize(size, &s.grown) + c.window.owed)
	c.remote.Credit(shutCredit)
	c.window.owed = 0
	c.afterShard(c.dropPromise) // Other consumers may have taken the messages.
	return nil
}

// awaitRoomForGet returns once a get may go to its queue. A subscriber that holds too many is
// refused: to wait would keep its channel from reading the acks that end the wait.
func (c *Consumer) awaitRoomForGet(ctx context.Context) error {
	s := c.subscriber
	s.mu.Lock()
	cost, allowed := s.getCost, c.options.NoAck || c.mayGetMore()
	s.getCost = 0
	s.mu.Unlock()
	if !allowed {
		return errNoRoomForGet
	} else if cost == 0 {
		return nil
	}
	err := c.awaitOutflow(ctx, cost)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.retire()
	}
	return err
}
