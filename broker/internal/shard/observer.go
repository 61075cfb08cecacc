package shard

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/queue"
)

// Observer hears of the shards that this node leads. Either function may be nil.
// They must not block, or call Subscribe or the methods of a Replica.
type Observer struct {
	Leading func(ID, bool)
	Notice  func(ID, queue.Notice)
}

type observers struct {
	mu      sync.Mutex
	list    []*Observer
	leading []ID
}

// Subscribe adds an observer, and tells it at once of the shards that the node leads.
func (m *Manager) Subscribe(o Observer) (stop func()) {
	all := &m.observers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list = append(all.list, &o)
	if o.Leading != nil {
		for _, id := range all.leading {
			o.Leading(id, true)
		}
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.list = slices.DeleteFunc(all.list, func(other *Observer) bool { return other == &o })
	}
}

func (all *observers) setLeading(id ID, leading bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.leading = slices.DeleteFunc(all.leading, func(other ID) bool { return other == id })
	if leading {
		all.leading = append(all.leading, id)
	}
	for _, o := range all.list {
		if o.Leading != nil {
			o.Leading(id, leading)
		}
	}
}

func (all *observers) notify(id ID, notices []queue.Notice) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, o := range all.list {
		if o.Notice == nil {
			continue
		}
		for _, notice := range notices {
			o.Notice(id, notice)
		}
	}
}
