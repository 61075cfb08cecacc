package amqp091

import (
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// A consumer's window is how many bytes may be on their way to its socket, and so
// what it can cost in memory by not reading. It grows while the socket keeps up.
const (
	firstWindow   = 256 << 10
	largestWindow = 16 << 20
	// maxGrowth bounds the growth of all windows of one connection.
	maxGrowth   = 16 << 20
	promptWrite = 100 * time.Millisecond
)

// feed is where a consumer's messages come from: a *shard.Consumer, or a reader
// of a stream. Its methods are called with the connection's lock, so they must
// neither block nor call the consumer back.
type feed interface {
	Settle(first, last uint64, outcome queue.Outcome)
	Credit(bytes int64)
	Cancel(done shard.Done)
	Close(seen uint64, outcome queue.Outcome, done shard.Done)
	Forget()
}

// consumer is a subscription, or one basic.get. It is a shard.Receiver.
type consumer struct {
	channel   *channel
	queue     *topology.Queue
	kind      queue.Kind
	link      *shard.Link
	feed      feed
	tag       string
	isGet     bool
	noAck     bool
	exclusive bool
	prefetch  uint16
	arguments amqp.Table

	// Guarded by the connection's lock.
	pooled    bool // Its deliveries count against the global prefetch.
	stopped   bool // It takes no more deliveries.
	retired   bool // Its feed has nothing more to hear from it.
	takenBack bool // Its queue has requeued some or all of what the client holds.
	unsettled int  // Deliveries that the client has yet to settle.
	reserve   reserve
	// unhurried says that its acks free nothing but its own prefetch; unreported counts
	// those that were left to wait for company.
	unhurried  bool
	unreported int
	got        *queue.Event // A get's message, until the reply comes.
	parked     bool         // A message did not fit its frames. A get is then made again.

	// Delivery numbers: the last put in the output, the last that the writer has
	// taken, and the last that the socket has accepted.
	sent, taken, written uint64
	// Costs: of what is in the output, and of what has left it but is not yet credited.
	waitingCost, owed int64
	growth            int64
	carried           bool // In output.carried.
}

// Deliver implements shard.Receiver.
func (cons *consumer) Deliver(e *queue.Event) {
	ch := cons.channel
	defer ch.conn.survivePanic()
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	switch {
	case cons.retired: // Its close covers this delivery.
	case cons.reserve.recalls == 0 && !cons.stopped && cons.parkIfOversize(e):
		cons.parked = true
	case cons.intercept(e):
	case cons.stopped:
		cons.feed.Settle(e.Delivery, e.Delivery, queue.Untouched)
		cons.link.Flush()
	case cons.isGet:
		cons.got = cloneEvent(e)
	case cons.pooled && ch.global.full():
		ch.global.held = append(ch.global.held, heldDelivery{cons, cloneEvent(e)})
	default:
		cons.deliver(e)
	}
}

// Flush implements shard.Receiver.
func (cons *consumer) Flush() {
	c := cons.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.wake()
}

func (cons *consumer) deliver(e *queue.Event) {
	ch, out, m := cons.channel, &cons.channel.conn.out, &e.Message
	b := out.buffer()
	before := len(*b)
	frames := amqp.AppendDeliver(*b, ch.number, cons.tag, cons.track(e), e.Redelivered, m.Exchange, m.RoutingKey)
	*b = amqp.AppendContent(frames, ch.number, cons.properties(e), m.Body, ch.conn.client.frameMax)
	out.delivered += len(*b) - before
	if counts := &ch.tally.kinds[cons.kind]; cons.noAck {
		counts.DeliveredNoAck++
	} else {
		counts.Delivered++
	}
}

// track records a delivery that is going into the output, and returns its tag.
func (cons *consumer) track(e *queue.Event) uint64 {
	ch := cons.channel
	ch.lastTag++
	if !cons.noAck {
		ch.unacked.add(delivery{ch.lastTag, e.Delivery, cons})
		if cons.unsettled++; cons.pooled {
			ch.global.used++
		}
	}
	if e.Redelivered {
		ch.tally.kinds[cons.kind].Redelivered++
	}
	cons.sent = e.Delivery
	cons.waitingCost += e.Cost
	if out := &ch.conn.out; !cons.carried {
		cons.carried, out.carried = true, append(out.carried, cons)
	}
	return ch.lastTag
}

func (cons *consumer) beginWrite() {
	cons.taken, cons.carried = cons.sent, false
	cons.owed, cons.waitingCost = cons.owed+cons.waitingCost, 0
}

// endWrite acks for a no-ack consumer, and asks for as much as the socket took.
func (cons *consumer) endWrite(took time.Duration) {
	if cons.retired {
		return
	}
	c := cons.channel.conn
	if cons.noAck {
		cons.report(cons.written+1, cons.taken, queue.Ack)
	}
	cons.written = cons.taken
	if window := firstWindow + cons.growth; !cons.stopped && cons.owed >= window/4 {
		var more int64
		if took < promptWrite {
			more = min(cons.owed, largestWindow-window, maxGrowth-c.grown)
		}
		cons.feed.Credit(cons.owed + more)
		c.links.add(cons.link)
		cons.owed, cons.growth, c.grown = 0, cons.growth+more, c.grown+more
	}
	cons.retireIfSpent()
}

// closing says what becomes of the consumer's deliveries when its channel goes.
func (cons *consumer) closing(outcome queue.Outcome) shard.Closing {
	closing := shard.Closing{Seen: cons.sent, Outcome: outcome}
	if cons.channel.conn.out.broken {
		closing.Seen = cons.taken // The rest will never reach the socket.
	}
	if cons.noAck {
		closing.Outcome = queue.Ack
	}
	return closing
}

// stop frees the consumer's tag. What the client holds can still be settled.
func (cons *consumer) stop() {
	ch := cons.channel
	cons.endReserve()
	if !cons.stopped && ch.consumers[cons.tag] == cons {
		delete(ch.consumers, cons.tag)
	}
	cons.stopped = true
}

func (cons *consumer) retireIfSpent() {
	if cons.stopped && !cons.retired && cons.unsettled == 0 && (!cons.noAck || cons.written == cons.sent) {
		cons.channel.endSettleRun()
		cons.feed.Forget()
		cons.retire()
	}
}

func (cons *consumer) retire() {
	if cons.retired {
		return
	}
	cons.stop()
	cons.leavePool()
	cons.retired, cons.got = true, nil
	cons.channel.conn.grown -= cons.growth
	delete(cons.channel.members, cons)
}

func (cons *consumer) leavePool() {
	if cons.pooled {
		cons.pooled = false
		cons.channel.global.used -= cons.unsettled
	}
}

// Ended implements shard.Receiver.
func (cons *consumer) Ended(end shard.End) {
	ch, c := cons.channel, cons.channel.conn
	defer c.survivePanic()
	c.mu.Lock()
	defer c.mu.Unlock()
	if cons.retired {
		return
	}
	cons.takenBack = end.Reason != shard.QueueDeleted
	cons.tellOfEnd(end)
	cons.stop()
	ch.returnHeld(cons)
	if end.Reason == shard.TimedOut {
		cons.leavePool() // The client may never settle what timed out.
		cons.retireIfSpent()
	} else {
		cons.retire()
	}
	ch.releaseHeld()
	c.links.flush()
}

func (cons *consumer) tellOfEnd(end shard.End) {
	ch, c := cons.channel, cons.channel.conn
	lost, timedOut := end.Reason == shard.Lost, end.Reason == shard.TimedOut
	switch {
	case timedOut && (cons.isGet || !c.client.wantsCancel):
		e := amqp.Errorf(amqp.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, end.Timeout)
		go ch.logFailure(e) // A slow log must not hold up the shard.
		ch.fail(e)
	case cons.stopped || cons.isGet:
	case lost && (cons.kind != queue.Classic || !c.client.wantsCancel):
		// The queue lives on. Clients recover from a lost connection, but few from a cancel.
		c.abort(forced("lost contact with " + ch.describeQueue(cons.queue.Name) + explain(end.Err)))
	case c.client.wantsCancel:
		ch.sendLocked(&amqp.BasicCancel{ConsumerTag: cons.tag, NoWait: true})
	}
}

func explain(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}
