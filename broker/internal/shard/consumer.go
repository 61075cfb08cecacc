package shard

import (
	"runtime"
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// Receiver takes a consumer's deliveries. Its methods must not block.
type Receiver interface {
	// Deliver hands over a message. The event and its bytes are valid during the call.
	Deliver(e *wire.Event)
	// Flush follows each burst of deliveries, before any later reply or end.
	Flush()
	// Ended says that the consumer was stopped from the other side. It is not called
	// for one whose start failed.
	Ended(End)
}

// EndReason is what stopped a consumer.
type EndReason uint8

const (
	// Lost means that the link's epoch ended. All that the consumer held is requeued.
	Lost EndReason = iota
	// QueueDeleted means that the queue is gone, with all that the consumer held.
	QueueDeleted
	// TimedOut means that a delivery was held for too long. The overdue deliveries are
	// requeued, and the consumer can still settle the rest.
	TimedOut
	// Replaced means that another consumer has taken over the outbox that this one read.
	Replaced
)

// End says why a consumer was stopped.
type End struct {
	Reason EndReason
	// Timeout is the limit that a TimedOut consumer exceeded, in milliseconds.
	Timeout int64
	// Err is why a consumer was Lost.
	Err error
}

// Consumer is a subscription or a get. Its methods are harmless after it has ended.
type Consumer struct {
	// OnRecall is how the shard asks for a Recall. A consumer that has a prefetch or a pool
	// sets it before it starts. It must not block.
	OnRecall func()
	// OnActive says that a stream reader has been elected, or that it must stop and yield.
	// A consumer that stands for election sets it before it starts. It must not block.
	OnActive func(active bool)
	// OnRecount passes on wire.Recounted. A consumer that polls sets it before it starts. It must not block.
	OnRecount func(last uint64)

	link      *Link
	id        wire.ConsumerID
	queue     wire.ID
	receiver  Receiver
	abandoned uint64 // What the link's epoch had counted when the consumer started.
}

// NewConsumer returns a consumer, to be started by one of Consume, Get, Poll and Take.
func (l *Link) NewConsumer(r Receiver) *Consumer {
	return &Consumer{link: l, id: wire.ConsumerID(l.lastID.Add(1)), receiver: r}
}

// NewPool returns a name for a prefetch bound that several consumers share.
func (l *Link) NewPool() uint64 { return l.lastID.Add(1) }

// SetPool buffers a change of a pool's bound. See wire.Batch.SetPool.
func (l *Link) SetPool(pool uint64, prefetch uint32) {
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commands().SetPool(pool, prefetch)
}

// ID returns the consumer's name within the link's epoch.
func (c *Consumer) ID() wire.ConsumerID { return c.id }

// Link returns the link that the consumer belongs to.
func (c *Consumer) Link() *Link { return c.link }

// Consume subscribes. Done is called before the first delivery.
func (c *Consumer) Consume(q Queue, s *wire.Subscription, done Done) {
	s.Queue = q.ID
	c.start(q, request{done: done}, func(b *wire.Batch, id wire.RequestID) { b.Consume(id, c.id, s) })
}

// Get fetches one message. Done is called after its delivery.
func (c *Consumer) Get(q Queue, s *wire.Subscription, done Done) {
	s.Queue = q.ID
	c.start(q, request{done: done}, func(b *wire.Batch, id wire.RequestID) { b.Get(id, c.id, s) })
}

// Poll fetches messages ahead of a client's gets. See wire.Batch.Poll.
func (c *Consumer) Poll(q Queue, s *wire.Subscription, done Done) {
	s.Queue = q.ID
	c.start(q, request{done: done}, func(b *wire.Batch, id wire.RequestID) { b.Poll(id, c.id, s) })
}

// PollMore buffers a wire.Batch.PollMore. Done may be nil.
func (c *Consumer) PollMore(sent uint64, messages uint32, bytes int64, done Done) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commandsOn(c.queue).PollMore(l.epoch.requests.expect(request{done: done}), c.id, sent, messages, bytes)
}

// Take fetches those of the named messages that are in a state. Done is called after them.
func (c *Consumer) Take(q Queue, state wire.State, messages []wire.MessageID, done Done) {
	c.start(q, request{done: done, needsCount: true}, func(b *wire.Batch, id wire.RequestID) {
		b.Take(id, c.id, q.ID, state, messages)
	})
}

func (c *Consumer) start(q Queue, r request, build func(*wire.Batch, wire.RequestID)) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.consumers[c.id], c.abandoned, r.starts, r.build = c, l.epoch.abandoned, c, build
	c.queue = q.ID
	l.epoch.request(&q, r)
	l.flush()
}

// Settle buffers the end of the deliveries numbered first to last, both included.
func (c *Consumer) Settle(first, last uint64, outcome wire.Outcome) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commandsOn(c.queue).Settle(c.id, first, last, outcome)
}

// Credit buffers an addition to the consumer's byte credit.
func (c *Consumer) Credit(bytes int64) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commandsOn(c.queue).Credit(c.id, bytes)
}

// ReadAhead buffers a change of the consumer's read-ahead. See wire.Batch.ReadAhead.
func (c *Consumer) ReadAhead(messages uint32) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commandsOn(c.queue).ReadAhead(c.id, messages)
}

// Recall buffers the end of the consumer's read-ahead. Deliveries that arrive before done
// is called have gone back too. See wire.Batch.Recall.
func (c *Consumer) Recall(seen uint64, done Done) {
	l := c.link
	l.mu.Lock()
	defer l.unlock()
	l.epoch.commandsOn(c.queue).Recall(l.epoch.requests.expect(request{done: done}), c.id, seen)
}

// Sync calls done once all that the consumer has settled in a queue is committed, or with
// an error if some of it may never be.
func (c *Consumer) Sync(id wire.ID, done func(error)) {
	var lost bool
	c.link.Request(Queue{ID: id}, func(b *wire.Batch, request wire.RequestID) {
		lost = c.abandoned != c.link.epoch.abandoned
		b.Sync(request, id)
	}, func(_ wire.Reply, err error) {
		if err == nil && lost {
			err = ErrLinkReset
		}
		done(err)
	})
}

// Cancel stops deliveries. Done is called after the last one.
func (c *Consumer) Cancel(done Done) {
	c.link.Request(Queue{ID: c.queue}, func(b *wire.Batch, id wire.RequestID) { b.Cancel(id, c.id) }, done)
}

// Cancelling is one consumer's part in Link.CancelPaced.
type Cancelling struct {
	Consumer *Consumer
	Done     Done
}

// CancelPaced buffers a Stride of cancels that are among thousands. See Link.Pace. It takes the
// lock once, since taking it for each would starve the goroutine that brings the replies.
func (l *Link) CancelPaced(list []Cancelling) {
	l.mu.Lock()
	defer l.unlock()
	for _, c := range list {
		l.epoch.pacer.strideFor(c.Consumer.queue)
		l.epoch.commandsOn(c.Consumer.queue).Cancel(l.epoch.requests.expect(request{done: c.Done}), c.Consumer.id)
	}
}

// Forget lets go of a get, or of a cancelled consumer, that holds nothing more.
func (c *Consumer) Forget() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	delete(c.link.epoch.consumers, c.id)
}

// Close is Link.Close for one consumer.
func (c *Consumer) Close(seen uint64, outcome wire.Outcome, done Done) {
	c.link.Close([]Closing{{c, seen, outcome, done}})
}

// tell passes on an event other than a delivery.
func (c *Consumer) tell(e *wire.Event) {
	switch e.Kind {
	case wire.QueueDeleted:
		c.receiver.Ended(End{Reason: QueueDeleted})
	case wire.TimedOut:
		c.receiver.Ended(End{Reason: TimedOut, Timeout: e.Timeout})
	case wire.Replaced:
		c.receiver.Ended(End{Reason: Replaced})
	case wire.RecallWanted:
		if c.OnRecall != nil {
			c.OnRecall()
		}
	case wire.Recounted:
		c.OnRecount(e.Delivery)
	case wire.Activated, wire.Deactivated:
		if c.OnActive != nil {
			c.OnActive(e.Kind == wire.Activated)
		}
	}
}

// Closing ends a consumer: its deliveries up to Seen take the Outcome, and later
// ones go back untouched.
type Closing struct {
	Consumer *Consumer
	Seen     uint64
	Outcome  wire.Outcome
	Done     Done
}

// Close buffers the end of consumers. Up to a Stride of them leave in one batch, so that none is
// given what another gives back. Deliveries that are being handed over may still arrive.
func (l *Link) Close(closings []Closing) {
	// An ordinary channel does not wait behind those that are paced.
	const few = 8
	for part := range slices.Chunk(closings, Stride) {
		if l.close(part, len(closings) > few); len(part) == Stride {
			runtime.Gosched() // Whoever waits for the lock gets it before the next stride.
		}
	}
}

func (l *Link) close(closings []Closing, paced bool) {
	l.mu.Lock()
	defer l.unlock()
	for _, c := range closings {
		if delete(l.epoch.consumers, c.Consumer.id); paced {
			l.epoch.pacer.strideFor(c.Consumer.queue)
		}
		l.epoch.commandsOn(c.Consumer.queue).Close(l.epoch.requests.expect(request{done: c.Done}), c.Consumer.id, c.Seen, c.Outcome)
	}
}
