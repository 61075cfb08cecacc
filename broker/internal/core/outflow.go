package core

import (
	"context"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	// SmallOutflow is what a session may always have on its way, as a part of its connection.
	SmallOutflow = 16 << 10
	// outflowStep is how much is taken from the pool at a time.
	outflowStep = 64 << 10
)

// outflow counts a session's deliveries from their arrival on this node until its socket has taken
// them. A session may have the pool's allowance. One whose socket has taken everything may also have
// a single message of any size, for which it waits in line. The subscribers' lock guards it.
type outflow struct {
	// account has no pool if the session has no connection, or is closed. Nothing is refused then.
	account budget.Account
	// bytes is all of it: unwritten, promised, and what is held back until the client acks.
	bytes     int64
	unwritten int64 // With the sinks.
	spooled   int64 // The part of unwritten that is not in memory.
	promised  int64 // Set aside for deliveries that have been asked for.

	// turn is held by the one that waits for room. With awaited set, it waits for the socket, and
	// nothing may overtake it.
	turn    chan struct{}
	awaited bool
	changed wake.Signal
}

// uncovered returns how much the account lacks for so many bytes more.
func (o *outflow) uncovered(more int64) int64 {
	return o.bytes - o.spooled + more - SmallOutflow - o.account.Held()
}

// allowance returns how much the session may have. What goes straight to its socket moves to the
// spool once the pool is crowded, so that can have a little more. Otherwise a few stuck clients
// would leave all the others the smallest window.
func (o *outflow) allowance(heldBack bool) int64 {
	pool := o.account.Pool
	if heldBack {
		return pool.Allowance()
	}
	return max(pool.Allowance(), min(2*firstWindow, (pool.Limit()/4*3-pool.Used())/8))
}

// withinAllowance covers more bytes if the session may keep them for as long as it likes.
func (o *outflow) withinAllowance(more int64, heldBack bool) bool {
	lack := o.uncovered(more)
	if lack <= 0 || o.account.Pool == nil {
		return true
	}
	allowance := o.allowance(heldBack)
	if o.bytes+more > SmallOutflow+allowance {
		return false
	}
	o.account.Set(o.account.Held() + max(lack, min(outflowStep, allowance)))
	return true
}

func (o *outflow) idle() bool { return o.unwritten+o.promised == 0 }

// alone covers one message for an idle session, if that needs no wait.
func (o *outflow) alone(cost int64) bool {
	lack := o.uncovered(cost)
	if !o.idle() || !o.account.Pool.TryAcquire(lack) {
		return false
	}
	o.account.Adopt(lack)
	return true
}

// balance makes the account hold what is in memory, and no more.
func (o *outflow) balance() {
	if o.account.Pool != nil {
		o.account.Set(max(0, o.bytes-o.spooled-SmallOutflow))
	}
	if o.awaited {
		o.changed.Raise()
	}
}

// windowLimit returns the largest window that the budget has room for.
func (o *outflow) windowLimit() int64 {
	if o.account.Pool == nil {
		return largestWindow
	}
	return max(SmallOutflow/2, o.allowance(false)/2)
}

func (o *outflow) close() {
	o.account.Set(0)
	o.account.Pool = nil
}

// share is one consumer's part of its session's outflow.
type share struct {
	admitted int64 // Arrived, and not yet with the sink.
	promised int64
}

// admit counts a delivery that has arrived, or reports that there is no room for it.
func (c *Consumer) admit(cost int64) bool {
	o := &c.subscriber.outflow
	expected := c.share.promised > 0
	if expected {
		c.drawOnPromise(cost)
	}
	if c.pause.active || o.awaited && !expected || !c.mayHoldMore() {
		return false
	}
	if expected && c.mustHoldBack() {
		o.balance() // The promise was for a delivery that moves on.
	}
	if o.uncovered(cost) > 0 && !o.withinAllowance(cost, c.mustHoldBack()) && (c.mustHoldBack() || !o.alone(cost)) {
		return false
	}
	o.bytes += cost
	c.share.admitted += cost
	return true
}

// mustHoldBack reports whether a delivery would wait on this node for an ack.
func (c *Consumer) mustHoldBack() bool {
	return c.poll != nil || c.options.Prefetch > 0 && c.full() || c.pooled && c.subscriber.shared.full()
}

// noteSent counts a delivery that goes to the sink.
func (c *Consumer) noteSent(cost int64) {
	o := &c.subscriber.outflow
	admitted := min(cost, c.share.admitted)
	c.share.admitted -= admitted
	o.bytes += cost - admitted
	o.unwritten += cost
}

// drawOnPromise keeps what a delivery leaves of the promise for the rest of its window, which would
// otherwise be turned back whenever another consumer waits. A get or a reader by offset is promised
// a single message.
func (c *Consumer) drawOnPromise(cost int64) {
	var rest int64
	if c.get == nil && c.remote != nil && !c.mustHoldBack() {
		rest = max(0, min(c.share.promised, c.window.size())-cost)
	}
	c.lowerPromise(rest)
}

// lowerPromise leaves the difference in the account, until its next balance.
func (c *Consumer) lowerPromise(to int64) {
	o, less := &c.subscriber.outflow, c.share.promised-to
	o.bytes -= less
	o.promised -= less
	c.share.promised = to
}

// dropPromise is for when no more of the promised deliveries will come.
func (c *Consumer) dropPromise() {
	c.lowerPromise(0)
	c.subscriber.outflow.balance()
}

// forgetHeldBack is for when the consumer's deliveries that have not reached its sink go back.
func (c *Consumer) forgetHeldBack() {
	c.subscriber.outflow.bytes -= c.share.admitted
	c.share.admitted = 0
	c.dropPromise()
}

// awaitOutflow returns once so many bytes are set aside for the consumer's next delivery. The
// caller holds no lock.
func (c *Consumer) awaitOutflow(ctx context.Context, bytes int64) error {
	s, o := c.subscriber, &c.subscriber.outflow
	s.session.CountSlowed(+1)
	defer s.session.CountSlowed(-1)
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	pool := s.session.core.pool(budget.Deliveries)
	for {
		s.mu.Lock()
		covered := o.withinAllowance(bytes, false)
		if covered {
			c.promise(bytes)
		}
		o.awaited = !covered && !o.idle()
		busy := o.awaited
		s.mu.Unlock()
		if covered {
			return nil
		} else if !busy {
			break
		}
		select {
		case <-o.changed:
		case <-ctx.Done():
			s.mu.Lock()
			o.awaited = false
			s.mu.Unlock()
			return ctx.Err()
		}
	}
	if err := pool.Acquire(ctx, bytes); err != nil {
		return err
	}
	defer pool.Release(bytes) // By then the account has them.
	s.mu.Lock()
	defer s.mu.Unlock()
	c.promise(bytes)
	return nil
}

func (c *Consumer) promise(bytes int64) {
	o := &c.subscriber.outflow
	if !c.stopped {
		o.bytes += bytes
		o.promised += bytes
		c.share.promised += bytes
	}
	o.balance()
}

// Spooled says that deliveries of that cost, which Written has yet to hear of, have left memory.
func (s *Session) Spooled(cost int64) {
	s.consuming.mu.Lock()
	defer s.consuming.mu.Unlock()
	s.consuming.outflow.spooled += cost
	s.consuming.outflow.balance()
}
