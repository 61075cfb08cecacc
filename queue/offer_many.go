package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// offerToMany gives each queue the verdicts that an offer of its own would get. It goes message
// by message, so that the store can keep each once.
func (m *Machine) offerToMany(in *codec.Reader) wire.Reply {
	terms, count := wire.Terms(in.Uint()), in.Count()
	takers, replies := make([]*queue, count), make([]wire.Reply, count)
	for i := range takers {
		replies[i] = m.onQueue(wire.ID(in.Uint()), func(q *queue) wire.Reply {
			takers[i] = q
			return wire.Reply{}
		})
	}
	for range in.Count() {
		data := wire.ReadSized(in)
		if !m.check(m.incoming.Decode(data)) {
			break
		}
		store := m.beginCopies(data, count)
		for i, q := range takers {
			if q == nil {
				continue
			}
			verdict := q.consider(terms, data, &m.incoming)
			if replies[i].Data = append(replies[i].Data, verdict); q.endsOffer(terms, verdict) {
				takers[i] = nil
			}
			m.dispatchDirty()
		}
		store.EndCopies()
	}
	return wire.JoinReplies(replies)
}

// endsOffer reports whether a verdict keeps the queue from the rest of an offer, which would overtake.
func (q *queue) endsOffer(terms wire.Terms, verdict wire.Verdict) bool {
	return terms != wire.AsPublished && (verdict == wire.NoRoom || verdict == wire.NeverFits && q.config.MessageGroups)
}
