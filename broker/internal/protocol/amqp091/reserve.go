package amqp091

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

const (
	// paceInterval is how often a busy consumer's pace is measured. Its reserve is what
	// it gets through in that time, so no message waits here much longer.
	paceInterval = 50 * time.Millisecond
	// leastPace is the acks in an interval below which a commit costs a consumer little.
	leastPace = 32
	// mostReserve bounds a reserve, unless twice the prefetch is more.
	mostReserve = 512
	// restIntervals is how long an empty reserve is kept for a consumer that has paused.
	restIntervals = 10
)

// reserve spares a fast consumer from waiting for each ack to be committed. The shard
// sends messages beyond the prefetch, and they wait here for the acks that let them out.
// If the consumer slows down, or gives a message back, they return to the queue
// untouched. The connection's lock guards it.
type reserve struct {
	remote *shard.Consumer // Nil for a consumer that can have none.
	size   int
	held   *queue.Deliveries // Set from the first grant until the recall.
	// recalls counts those under way. Meanwhile, arriving deliveries have gone back already.
	recalls int
	refund  int64
	timer   *time.Timer
	timing  bool
	acks    int // Since the last measurement.
	rested  int
	drawing bool // In channel.drawing.
}

// intercept reports whether the reserve has taken a delivery, or knows it to be void.
func (cons *consumer) intercept(e *queue.Event) bool {
	r := &cons.reserve
	switch {
	case r.recalls > 0:
		r.refund += e.Cost
	case r.held != nil && (r.held.Len() > 0 || cons.unsettled >= int(cons.prefetch)):
		r.held.Push(e)
	default:
		return false
	}
	return true
}

// noteSettle comes before the settle is passed on.
func (cons *consumer) noteSettle(outcome queue.Outcome) {
	r := &cons.reserve
	if r.remote == nil {
		return
	}
	if outcome == queue.Requeue || outcome == queue.RequeueFailed {
		r.acks = 0
		cons.recall() // The message must come again before those behind it.
		return
	}
	if r.acks++; r.acks == leastPace && !r.timing {
		r.acks = 0
		cons.measureLater()
	}
	if r.held != nil && !r.drawing {
		r.drawing, cons.channel.drawing = true, append(cons.channel.drawing, cons)
	}
}

// drawOnReserves delivers what the acks since the last flush have made room for.
func (ch *channel) drawOnReserves() {
	var e queue.Event
	for _, cons := range ch.drawing {
		r := &cons.reserve
		for r.drawing = false; r.held != nil && r.held.Len() > 0 && cons.unsettled < int(cons.prefetch); {
			r.held.Pop(&e)
			cons.deliver(&e)
		}
		if ch.busy.Load() {
			ch.conn.out.wake() // Otherwise this is the reader, which writes next.
		}
	}
	clear(ch.drawing)
	ch.drawing = ch.drawing[:0]
}

func (cons *consumer) measureLater() {
	r := &cons.reserve
	if r.timing = true; r.timer == nil {
		r.timer = time.AfterFunc(paceInterval, cons.measure)
	} else {
		r.timer.Reset(paceInterval)
	}
}

func (cons *consumer) measure() {
	c, r := cons.channel.conn, &cons.reserve
	defer c.survivePanic()
	c.mu.Lock()
	defer c.mu.Unlock()
	pace := r.acks
	r.acks, r.timing = 0, false
	switch {
	case r.remote == nil:
	case r.held != nil && r.held.Len() > 2*pace:
		cons.recall()
	case pace >= leastPace && cons.channel.global.limit == 0:
		if r.held == nil {
			r.held = new(queue.Deliveries)
		}
		r.size, r.rested = min(pace, max(mostReserve, 2*int(cons.prefetch))), 0
		r.remote.ReadAhead(uint32(r.size))
		cons.link.FlushSoon()
	case r.rested == restIntervals:
		cons.recall()
	default:
		r.rested++
	}
	if r.held != nil {
		cons.measureLater()
	}
	c.links.flush()
}

// recall gives the reserve back. The link still has to be flushed.
func (cons *consumer) recall() {
	if r := &cons.reserve; r.held != nil {
		cons.returnUnsent(r.remote)
	}
}

// returnUnsent gives back every delivery that the client has not been sent: the reserve,
// and what the global prefetch holds back.
func (cons *consumer) returnUnsent(remote *shard.Consumer) {
	c, r := cons.channel.conn, &cons.reserve
	cons.channel.endSettleRun()
	if r.held != nil {
		r.refund += r.held.Cost()
	}
	r.held, r.size = nil, 0
	cons.channel.global.takeHeld(cons, func(e *queue.Event) { r.refund += e.Cost })
	r.recalls++
	remote.Recall(cons.sent, func(queue.Reply, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if r.recalls--; r.refund > 0 && !cons.stopped {
			cons.feed.Credit(r.refund)
			cons.link.Flush()
		}
		r.refund = 0
	})
	c.links.add(cons.link)
}

// recallForShard answers a shard that waits with a purge, a pause or a conditional delete.
func (cons *consumer) recallForShard(remote *shard.Consumer) {
	c := cons.channel.conn
	defer c.survivePanic()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !cons.retired {
		cons.returnUnsent(remote)
		c.links.flush()
	}
}

// endReserve is for a consumer that is to get no more deliveries.
func (cons *consumer) endReserve() {
	cons.recall()
	cons.reserve.remote = nil
}

// canWait reports whether the shard has no need to hear of this many more acks at once:
// the consumer is far from its limit, and no other waits for its turn.
func (cons *consumer) canWait(acks int) bool {
	r := &cons.reserve
	cons.unreported += acks
	outstanding := cons.unreported + cons.unsettled
	if r.held != nil {
		outstanding += r.held.Len()
	}
	roomy := cons.prefetch == 0 || 2*outstanding <= int(cons.prefetch)+r.size
	if cons.unhurried && !cons.stopped && cons.channel.global.limit == 0 && roomy {
		return true
	}
	cons.unreported = 0
	return false
}
