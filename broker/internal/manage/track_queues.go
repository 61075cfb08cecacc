package manage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

const (
	// A shard of more than smallShard queues is read whole at most once in maxStaleness.
	smallShard   = 10_000
	maxStaleness = 500 * time.Millisecond
)

var errNoReplica = errors.New("this node has no replica of the shard")

// queueTrackers holds a tracker for each replica on this node. Followers are
// tracked too, so that a queue's history outlives its leader.
type queueTrackers struct {
	mu      sync.Mutex
	byShard map[shard.ID]*queueTracker
	// led sums the growth of the counters of queues while this node led them.
	// Unlike a sum over queues, it never falls.
	led queueRow
}

// queueTracker remembers the queues of one replica.
type queueTracker struct {
	// turn guards the rest. It is a channel so that waiters can give up on a stalled shard.
	turn    chan struct{}
	replica *shard.Replica

	queues *stats.Table[queue.ID]
	vhosts *stats.Table[string]
	total  *stats.Table[struct{}]
	// arrivals caches when each queue's oldest message came, which costs a read.
	arrivals map[queue.ID]int64
	// homes caches each queue's virtual host. Looking it up in a large topology
	// would be half the cost of a reading.
	homes map[queue.ID]string
	// Both caches hold only queues that exist in topology.
	topology *topology.State

	// applied, scanned and count describe the last whole reading.
	applied uint64
	scanned time.Time
	count   int
	// Until a reading has seen entry replayed, changes are the past being
	// replayed after a start, and make no rates.
	replayed  uint64
	replaying bool
}

// withTracker runs use while it has the shard's tracker to itself.
func (m *Manager) withTracker(ctx context.Context, id shard.ID, use func(*queueTracker) error) error {
	replica := m.cluster.Shards().Replica(id)
	if replica == nil {
		return errNoReplica
	}
	m.queues.mu.Lock()
	t := m.queues.byShard[id]
	if t == nil {
		t = &queueTracker{
			turn: make(chan struct{}, 1), arrivals: map[queue.ID]int64{},
			homes: map[queue.ID]string{}, topology: m.core.State(),
			queues: stats.NewTable[queue.ID](m.history, queueWidth, stats.Budgeted),
			vhosts: stats.NewTable[string](m.history, colPublish, stats.Budgeted),
			total:  stats.NewTable[struct{}](m.history, colPublish, stats.Always),
		}
		m.queues.byShard[id] = t
	}
	m.queues.mu.Unlock()
	return t.inTurn(ctx, func() error {
		t.replica = replica
		t.follow(m.core.State())
		return use(t)
	})
}

func (t *queueTracker) follow(state *topology.State) {
	state.QueueChanges(t.topology, func(old, now *topology.Queue) {
		if now == nil {
			delete(t.homes, old.ID)
			delete(t.arrivals, old.ID)
		}
	})
	t.topology = state
}

// home returns the virtual host of a queue that users can see.
func (t *queueTracker) home(id queue.ID) (vhost string, visible bool) {
	if vhost, known := t.homes[id]; known {
		return vhost, true
	}
	q := t.topology.QueueByID(id)
	if q == nil || q.DelayQueue {
		return "", false
	}
	t.homes[id] = q.VHost
	return q.VHost, true
}

func (t *queueTracker) inTurn(ctx context.Context, use func() error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Manager) takeBaseline(ctx context.Context) {
	m.queues.byShard = map[shard.ID]*queueTracker{}
	for _, r := range m.cluster.Shards().Replicas() {
		// A replica that fails here is reported by the shard itself.
		_ = m.withTracker(ctx, r.ID(), func(t *queueTracker) error {
			if t.replaying = true; r.Group() != nil {
				t.replayed = r.Group().Status().LastIndex
			}
			return m.scan(t)
		})
	}
}

func (m *Manager) sampleQueues(ctx context.Context, thin bool) {
	for _, r := range m.cluster.Shards().Replicas() {
		// A shard that cannot be read now is read at a later tick.
		_ = m.withTracker(ctx, r.ID(), func(t *queueTracker) error {
			if thin {
				t.queues.Thin()
				t.vhosts.Thin()
				t.total.Thin()
			}
			if r.Applied() == t.applied {
				return nil
			}
			return m.scan(t)
		})
	}
	m.queues.mu.Lock()
	defer m.queues.mu.Unlock()
	for id, t := range m.queues.byShard {
		if m.cluster.Shards().Replica(id) == nil {
			delete(m.queues.byShard, id)
			go t.clear()
		}
	}
}

// clear gives the points of a replica that has left back to the budget.
func (t *queueTracker) clear() {
	_ = t.inTurn(context.Background(), func() error {
		t.queues.Clear()
		t.vhosts.Clear()
		t.total.Clear()
		return nil
	})
}

// refresh brings the whole tracker to within maxStaleness of the shard.
func (m *Manager) refresh(t *queueTracker) error {
	if t.count > smallShard && (time.Since(t.scanned) < maxStaleness || t.replica.Applied() == t.applied) {
		return nil
	}
	return m.scan(t)
}

func (m *Manager) scan(t *queueTracker) error {
	var (
		applied, began = t.replica.Applied(), time.Now()
		total          queueRow
		vhosts         = map[string]*queueRow{}
		count          int
	)
	err := t.queues.Replace(func() error {
		return t.replica.Queues(func(_ *queue.Machine, info queue.Info) bool {
			count++
			row := m.note(t, &info)
			if row[colMessages]|row[colConsumers] == 0 {
				return true
			}
			if vhost, visible := t.home(info.ID); visible {
				sum := vhosts[vhost]
				if sum == nil {
					sum = new(queueRow)
					vhosts[vhost] = sum
				}
				for column, value := range row[:colPublish] {
					total[column] += value
					sum[column] += value
				}
			}
			return true
		})
	})
	if err != nil {
		return err
	}
	for name := range t.vhosts.Keys() {
		if vhosts[name] == nil && t.topology.VHost(name) != nil {
			vhosts[name] = new(queueRow)
		}
	}
	t.total.Put(struct{}{}, total[:colPublish], t.replaying, nil)
	replace(t.vhosts, func() {
		for name, sum := range vhosts {
			t.vhosts.Put(name, sum[:colPublish], t.replaying, nil)
		}
	})
	t.applied, t.scanned, t.count = applied, began, count
	t.replaying = t.replaying && applied < t.replayed
	return nil
}

// note records one queue's present counts.
func (m *Manager) note(t *queueTracker, info *queue.Info) queueRow {
	var before queueRow
	row := rowOf(info)
	if !t.queues.Put(info.ID, row[:], t.replaying, before[:]) {
		return row
	}
	delete(t.arrivals, info.ID)
	if t.replica.Leading() && !t.replaying {
		m.queues.mu.Lock()
		defer m.queues.mu.Unlock()
		for column := colPublish; column < colParked; column++ {
			m.queues.led[column] += max(row[column]-before[column], 0)
		}
	}
	return row
}

// oldestAge is the age of a queue's oldest message in milliseconds, given its last noted row.
func (t *queueTracker) oldestAge(id queue.ID, row []int64, now time.Time) (int64, error) {
	if row[colReady]+row[colUnacked] == 0 {
		return 0, nil
	}
	arrival, known := t.arrivals[id]
	if !known {
		if err := t.replica.View(func(machine *queue.Machine) (err error) {
			arrival, err = machine.OldestArrival(id)
			return err
		}); err != nil {
			return 0, err
		}
		if _, visible := t.home(id); visible {
			t.arrivals[id] = arrival
		}
	}
	if arrival == 0 {
		return 0, nil
	}
	return max(now.UnixMilli()-arrival, 0), nil
}
