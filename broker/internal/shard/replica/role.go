package replica

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/shard/internal/turn"
	"github.com/warrenmq/warren/internal/feature"
)

// role is whether a replica leads. Its changes, and all that is said about it, take turns, so
// that no node hears an announcement after the resignation that followed it.
type role struct {
	replica *Replica
	leading atomic.Bool
	turns   turn.Queue
	term    uint64
}

// set makes the replica serve links, or stop, and tells every node.
func (ro *role) set(leading bool, term uint64) {
	ro.turns.Await(func() { ro.change(leading && ro.replica.Err() == nil, term) })
}

func (ro *role) change(leading bool, term uint64) {
	r := ro.replica
	was := ro.leading.Swap(leading)
	if was == leading && (!leading || term == ro.term) {
		return
	}
	ro.term = term
	var first func([]byte) []byte
	if !r.id.Classic() && r.FeatureLevel() >= feature.Safekeeping {
		first = func(b []byte) []byte { return r.losses.appendVerdict(r.firstItems(b)) }
	} else if r.losses.status.Load().Unlogged {
		first = r.losses.appendVerdict
	}
	r.inbox.accept(leading, first)
	if leading {
		r.set.transport.Announce(r.id, term)
	} else {
		r.alarm.stop()
		r.set.transport.Resign(r.id)
	}
	if was != leading {
		r.set.observers.setLeading(r.id, leading)
	}
}

// ifLeading runs say, which must not block, with the term that the replica leads in.
func (ro *role) ifLeading(say func(term uint64)) {
	ro.turns.Do(func() {
		if ro.leading.Load() {
			say(ro.term)
		}
	})
}
