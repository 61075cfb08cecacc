package replica

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/internal/turn"
	"github.com/warrenmq/warren/queue"
)

// Observer hears of the shards that this node leads, in order and one call at a time. Either
// function may be nil. They must not block, subscribe, unsubscribe or call Replica.View.
type Observer struct {
	Leading func(shard.ID, bool)
	Notice  func(shard.ID, queue.Notice)
}

// observers is touched only by jobs that have its turn.
type observers struct {
	turns   turn.Queue
	list    []*Observer
	leading []shard.ID
}

// Subscribe adds an observer, and tells it at once of the shards that the node leads. It is not
// called again once stop has returned.
func (s *Set) Subscribe(o Observer) (stop func()) {
	all := &s.observers
	all.turns.Await(func() {
		all.list = append(all.list, &o)
		if o.Leading != nil {
			for _, id := range all.leading {
				o.Leading(id, true)
			}
		}
	})
	return func() {
		all.turns.Await(func() { all.list = slices.DeleteFunc(all.list, func(other *Observer) bool { return other == &o }) })
	}
}

func (all *observers) setLeading(id shard.ID, leading bool) {
	all.turns.Do(func() {
		all.leading = slices.DeleteFunc(all.leading, func(other shard.ID) bool { return other == id })
		if leading {
			all.leading = append(all.leading, id)
		}
		for _, o := range all.list {
			if o.Leading != nil {
				o.Leading(id, leading)
			}
		}
	})
}

// notify keeps the notices, since their turn may come later.
func (all *observers) notify(id shard.ID, notices []queue.Notice) {
	all.turns.Do(func() {
		for _, o := range all.list {
			if o.Notice == nil {
				continue
			}
			for _, notice := range notices {
				o.Notice(id, notice)
			}
		}
	})
}
