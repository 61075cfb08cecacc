package relay

import (
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// OfferToMany is an Offer to each of several queues of one shard, which gets and stores the
// messages once. More than one queue needs feature.Safekeeping, and wire.MaxOfferedCopies applies.
func (w *Window) OfferToMany(queues []*topology.Queue, terms wire.Terms, messages []*Held) []*Offer {
	if len(queues) == 1 {
		return []*Offer{w.Offer(queues[0], terms, messages)}
	}
	list, size := contents(messages)
	link, offers, ids := w.node.Link(queues[0]), make([]*Offer, len(queues)), make([]wire.ID, len(queues))
	for i, q := range queues {
		link.Configure(core.Ref(q))
		offers[i], ids[i] = w.newOffer(q, terms, size/len(queues)), q.ID
	}
	build := func(b *wire.Batch, r wire.RequestID) { b.OfferToMany(r, ids, terms, list) }
	link.Request(core.Ref(queues[0]), build, func(joined wire.Reply, err error) {
		var replies []wire.Reply
		if err == nil {
			replies, err = wire.SplitReply(joined, len(offers))
		}
		for i, o := range offers {
			if err != nil {
				o.answer(wire.Reply{}, err)
			} else {
				o.answer(replies[i], nil)
			}
		}
	})
	return offers
}
