package manage

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// queueOrder keeps all visible queues sorted by vhost and name while someone
// is listing them, so that a page costs only what has changed since the last.
type queueOrder struct {
	mu     sync.Mutex
	state  *topology.State
	sorted []*topology.Queue
	used   bool
}

func byName(a, b *topology.Queue) int {
	if a.VHost != b.VHost {
		return strings.Compare(a.VHost, b.VHost)
	}
	return strings.Compare(a.Name, b.Name)
}

// of returns a list that must not be changed.
func (o *queueOrder) of(current func() *topology.State) []*topology.Queue {
	o.mu.Lock()
	defer o.mu.Unlock()
	state := current()
	var added []*topology.Queue
	gone := map[wire.ID]bool{}
	state.QueueChanges(cmp.Or(o.state, topology.New()), func(old, now *topology.Queue) {
		if old != nil {
			gone[old.ID] = true
		}
		if now != nil && !now.DelayQueue {
			added = append(added, now)
		}
	})
	if o.state, o.used = state, true; len(added)+len(gone) == 0 {
		return o.sorted
	}
	slices.SortFunc(added, byName)
	merged := make([]*topology.Queue, 0, len(o.sorted)+len(added))
	for _, q := range o.sorted {
		for len(added) > 0 && byName(added[0], q) < 0 {
			merged, added = append(merged, added[0]), added[1:]
		}
		if !gone[q.ID] {
			merged = append(merged, q)
		}
	}
	o.sorted = append(merged, added...)
	return o.sorted
}

func (o *queueOrder) releaseIfUnused() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.used {
		o.state, o.sorted = nil, nil
	}
	o.used = false
}

// sortQueues reorders queues, which are in order of vhost and name, by a JSON field.
func sortQueues(ctx context.Context, counter *queueCounter, s *peers.Survey, queues []*topology.Queue, field string) {
	if by, counted := measures()[field]; counted {
		numbers := counter.measure(ctx, s, by)
		sortBy(queues, func(q *topology.Queue) int64 { return numbers[q.ID] })
		return
	}
	if text, known := map[string]func(q *topology.Queue) string{
		"name":            func(q *topology.Queue) string { return q.Name },
		"type":            func(q *topology.Queue) string { return q.Type },
		"policy":          func(q *topology.Queue) string { return q.Policy },
		"operator_policy": func(q *topology.Queue) string { return q.OperatorPolicy },
		"durable":         func(q *topology.Queue) string { return strconv.FormatBool(q.Durable) },
		"auto_delete":     func(q *topology.Queue) string { return strconv.FormatBool(q.AutoDelete) },
		"exclusive":       func(q *topology.Queue) string { return strconv.FormatBool(q.Exclusive()) },
		"paused":          func(q *topology.Queue) string { return strconv.FormatBool(q.Paused) },
		"state":           func(q *topology.Queue) string { return s.Place(q.Shard).State },
		"node":            func(q *topology.Queue) string { return s.Place(q.Shard).Node },
		"leader":          func(q *topology.Queue) string { return s.Place(q.Shard).Leader },
	}[field]; known {
		sortBy(queues, text)
	}
}

// sortBy is a stable sort that works out each key once.
func sortBy[K cmp.Ordered](queues []*topology.Queue, key func(*topology.Queue) K) {
	type entry struct {
		key   K
		index int
		queue *topology.Queue
	}
	entries := make([]entry, len(queues))
	for i, q := range queues {
		entries[i] = entry{key(q), i, q}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.key, b.key), a.index-b.index) })
	for i, e := range entries {
		queues[i] = e.queue
	}
}
