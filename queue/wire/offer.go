package wire

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// Terms says what a queue may do with the messages that the broker itself brings it.
type Terms uint8

// The terms. The numbers are stored: only add to them.
const (
	// AsPublished treats each message as a client's publish.
	AsPublished Terms = iota
	// InOrder stops at the first message that is refused, so that it can be offered again
	// before those behind it. One that the queue could never hold is parked there.
	InOrder
	// NoEviction stops at the first message that would push another out. One that the
	// queue could never hold is passed over, unless that could upset an ordered group.
	NoEviction
)

// Verdict is what became of one offered message.
type Verdict = byte

// The verdicts. The numbers are stored: only add to them.
const (
	Accepted Verdict = iota
	NoRoom
	// NeverFits is for a message that is larger than the queue's whole limit.
	NeverFits
)

// Offer gives a queue messages that are still held elsewhere. Unlike a publish, it fails if
// the queue is gone. Reply.Data has a Verdict for each message up to where it stopped.
// The caller bounds their size. It needs feature.Safekeeping.
func (b *Batch) Offer(request RequestID, id ID, terms Terms, messages []*message.Message) {
	b.add(OpOffer, uint64(request), uint64(id), uint64(terms), uint64(len(messages)))
	const usualOverhead = 64
	size := 0
	for _, m := range messages {
		size += usualOverhead + len(m.Properties) + len(m.Body)
	}
	b.data = slices.Grow(b.data, size)
	for _, m := range messages {
		b.addMessage(m)
	}
}

// AskForRoom replies with the one Verdict that a body of that size would get on the terms
// InOrder, without sending it. It needs feature.Safekeeping.
func (b *Batch) AskForRoom(request RequestID, id ID, size int) {
	b.add(OpAskForRoom, uint64(request), uint64(id), uint64(size))
}

// MaxWaitlists bounds the targets that one queue's messages wait for at once.
const MaxWaitlists = 32_000

// Target names a queue, or the delay queue of a delayed exchange, in the virtual host of an outbox.
// It is a name and not an id, so that it outlasts a restore or a queue's being declared anew.
// The zero Target stands for the messages that route to no queue.
type Target struct {
	Name       string
	DelayQueue bool
}

// Code writes or reads the target.
func (t *Target) Code(c *codec.Coder) {
	c.Texts(&t.Name)
	c.Bools(&t.DelayQueue)
}

// Forwarded is what became of a message of an outbox or a waitlist.
type Forwarded struct {
	ID MessageID
	// WaitFor names the targets that are still to get it. Reached says that another has it.
	WaitFor []Target
	Reached bool
	// Outcome is Ack, Discard or Park, for a message of a waitlist. One of the outbox is
	// settled by its consumer.
	Outcome Outcome
}

// CodeForwarded writes or reads the list of Batch.Forwarded.
func CodeForwarded(c *codec.Coder, list *[]Forwarded) {
	codec.List(c, list, func(f *Forwarded) {
		codec.Uints(c, &f.ID)
		codec.List(c, &f.WaitFor, func(t *Target) { t.Code(c) })
		c.Bools(&f.Reached)
		codec.Uints(c, &f.Outcome)
	})
}

// Forwarded copies messages to the waitlists of the targets that lack them, and removes them
// from any waitlist that they were on. The caller keeps to MaxWaitlists, and bounds the size
// of the copies. It needs feature.Safekeeping.
func (b *Batch) Forwarded(request RequestID, id ID, list []Forwarded) {
	b.add(OpForwarded, uint64(request), uint64(id))
	b.addCoded(func(c *codec.Coder) { CodeForwarded(c, &list) })
}
