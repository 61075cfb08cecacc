package relay

import (
	"bytes"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	windowBytes = 4 << 20
	// minImportBytes is the least that an export batch counts for. Each may create a queue's
	// files, so no more than 1,024 are under way at once.
	minImportBytes = windowBytes / 1024
)

// Node is what a Window needs of the node that it runs on.
type Node interface {
	State() *topology.State
	Link(*topology.Queue) *shard.Link
}

// Window sends offers, and counts their bytes until their receipts have been taken. The
// offers to one queue arrive in order.
type Window struct {
	node     Node
	bytes    int
	answered wake.Signal
}

// NewWindow returns an empty Window.
func NewWindow(node Node) *Window { return &Window{node: node, answered: wake.NewSignal()} }

// Full reports whether a sender with no other bound should take a receipt before it sends more.
func (w *Window) Full() bool { return w.bytes >= windowBytes }

// Answered yields after any offer has been answered.
func (w *Window) Answered() <-chan struct{} { return w.answered }

// Offer gives a queue messages on the given terms.
func (w *Window) Offer(q *topology.Queue, terms wire.Terms, messages []*Held) *Offer {
	list, size := contents(messages)
	o := w.newOffer(q, terms, size)
	if w.node.State().FeatureLevel() < feature.Safekeeping {
		return o.publish(list)
	}
	return o.request(func(b *wire.Batch, r wire.RequestID) { b.Offer(r, q.ID, terms, list) })
}

func contents(messages []*Held) (list []*message.Message, size int) {
	list = make([]*message.Message, len(messages))
	for i, m := range messages {
		list[i], size = &m.Message, size+m.Size()
	}
	return list, size
}

// AskForRoom gets the verdict that a message of that size would, without sending one.
// It needs feature.Safekeeping.
func (w *Window) AskForRoom(q *topology.Queue, size int) *Offer {
	return w.newOffer(q, wire.InOrder, 0).request(func(b *wire.Batch, r wire.RequestID) { b.AskForRoom(r, q.ID, size) })
}

// Import gives a queue an export batch. See wire.Batch.Import for what the receipt holds.
func (w *Window) Import(q *topology.Queue, batch []byte) *Offer {
	o := w.newOffer(q, wire.NoEviction, max(len(batch), minImportBytes))
	return o.request(func(b *wire.Batch, r wire.RequestID) { b.Import(r, q.ID, batch) })
}

func (w *Window) newOffer(q *topology.Queue, terms wire.Terms, size int) *Offer {
	w.bytes += size
	return &Offer{Target: q, Terms: terms, window: w, bytes: size, answered: make(chan struct{})}
}

func (o *Offer) request(build func(*wire.Batch, wire.RequestID)) *Offer {
	o.window.node.Link(o.Target).Request(core.Ref(o.Target), build, o.answer)
	return o
}

// publish stands in for an offer in a cluster of the first feature level. A shard confirms a
// publish even to a deleted queue, so a request follows that shows the queue to be still there.
func (o *Offer) publish(messages []*message.Message) *Offer {
	result := wire.Reply{Data: bytes.Repeat([]byte{wire.NoRoom}, len(messages))}
	var failure error
	unanswered := len(messages) + 1 // The link runs its callbacks one at a time.
	answered := func(count int) {
		if unanswered -= count; unanswered == 0 {
			o.answer(result, failure)
		}
	}
	publisher := &shard.Publisher{Confirm: func(runs []shard.Run) {
		for _, run := range runs {
			for tag := run.First; tag <= run.Last && run.OK; tag++ {
				result.Data[tag-1] = wire.Accepted
			}
			if !run.OK && !run.Refused {
				failure = shard.ErrLinkReset
			}
			answered(int(run.Last - run.First + 1))
		}
	}}
	link, ref := o.window.node.Link(o.Target), core.Ref(o.Target)
	for i, m := range messages {
		link.Publish(publisher, uint64(i+1), []shard.Queue{ref}, m)
	}
	link.Request(ref, func(b *wire.Batch, r wire.RequestID) { b.Inspect(r, ref.ID, false) }, func(reply wire.Reply, err error) {
		if result.Status = reply.Status; err != nil {
			failure = err
		}
		answered(1)
	})
	return o
}
