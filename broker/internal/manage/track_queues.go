package manage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A shard of more than smallShard queues is read whole at most once in maxStaleness.
	smallShard   = 10_000
	maxStaleness = 500 * time.Millisecond
	// countingTimeout is how long totals wait for a shard. A stalled disk is when
	// the rest of a scrape or an overview is needed most.
	countingTimeout = 3 * time.Second
)

var errNoReplica = errors.New("this node has no replica of the shard")

// queueTrackers holds a tracker for each replica on this node. Followers are
// tracked too, so that a queue's history outlives its leader.
type queueTrackers struct {
	cluster *cluster.Cluster
	history *stats.History
	clock   clock.Clock
	led     ledCounters

	mu      sync.Mutex
	byShard map[shard.ID]*queueTracker
}

// ledCounters sums the growth of the counters of queues while this node led them.
// Unlike a sum over queues, it never falls.
type ledCounters struct {
	mu  sync.Mutex
	row queueRow
}

func (c *ledCounters) add(before, after *queueRow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for column := colPublish; column < colParked; column++ {
		c.row[column] += max(after[column]-before[column], 0)
	}
}

func (c *ledCounters) read() queueRow {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.row
}

// queueTracker remembers the queues of one replica.
type queueTracker struct {
	// turn guards the rest. It is a channel so that waiters can give up on a stalled shard.
	turn    chan struct{}
	replica *replica.Replica
	led     *ledCounters

	queues *stats.Table[wire.ID]
	vhosts *stats.Table[string]
	total  *stats.Table[struct{}]
	// arrivals caches when each queue's oldest message came, which costs a read.
	arrivals map[wire.ID]int64
	// homes caches each queue's virtual host. Looking it up in a large topology
	// would be half the cost of a reading.
	homes map[wire.ID]string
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
func (ts *queueTrackers) withTracker(ctx context.Context, id shard.ID, use func(*queueTracker) error) error {
	replica := ts.cluster.Replicas().Get(id)
	if replica == nil {
		return errNoReplica
	}
	ts.mu.Lock()
	t := ts.byShard[id]
	if t == nil {
		t = &queueTracker{
			turn: make(chan struct{}, 1), led: &ts.led, arrivals: map[wire.ID]int64{},
			homes: map[wire.ID]string{}, topology: ts.cluster.State(),
			queues: stats.NewTable[wire.ID](ts.history, queueWidth, stats.Budgeted),
			vhosts: stats.NewTable[string](ts.history, colPublish, stats.Budgeted),
			total:  stats.NewTable[struct{}](ts.history, colPublish, stats.Always),
		}
		ts.byShard[id] = t
	}
	ts.mu.Unlock()
	return t.inTurn(ctx, func() error {
		t.replica = replica
		t.follow(ts.cluster.State())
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
func (t *queueTracker) home(id wire.ID) (vhost string, visible bool) {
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

func (ts *queueTrackers) takeBaseline(ctx context.Context) {
	for _, r := range ts.cluster.Replicas().All() {
		// A replica that fails here is reported by the shard itself.
		_ = ts.withTracker(ctx, r.ID(), func(t *queueTracker) error {
			if t.replaying = true; r.Group() != nil {
				t.replayed = r.Group().Status().LastIndex
			}
			return t.scan()
		})
	}
}

func (ts *queueTrackers) sample(ctx context.Context, thin bool) {
	for _, r := range ts.cluster.Replicas().All() {
		// A shard that cannot be read now is read at a later tick.
		_ = ts.withTracker(ctx, r.ID(), func(t *queueTracker) error {
			if thin {
				t.queues.Thin()
				t.vhosts.Thin()
				t.total.Thin()
			}
			if r.Applied() == t.applied {
				return nil
			}
			return t.scan()
		})
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for id, t := range ts.byShard {
		if ts.cluster.Replicas().Get(id) == nil {
			delete(ts.byShard, id)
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
func (t *queueTracker) refresh() error {
	if t.count > smallShard && (time.Since(t.scanned) < maxStaleness || t.replica.Applied() == t.applied) {
		return nil
	}
	return t.scan()
}

func (t *queueTracker) scan() error {
	var (
		applied, began = t.replica.Applied(), time.Now()
		total          queueRow
		vhosts         = map[string]*queueRow{}
		count          int
	)
	t.queues.BeginRound()
	err := t.replica.Queues(func(_ *queue.Machine, info queue.Info) bool {
		count++
		row := t.note(&info)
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
	if err != nil {
		return err
	}
	t.queues.EndRound()
	for name := range t.vhosts.Keys() {
		if vhosts[name] == nil && t.topology.VHost(name) != nil {
			vhosts[name] = new(queueRow)
		}
	}
	t.total.Put(struct{}{}, total[:colPublish], t.replaying, nil)
	t.vhosts.BeginRound()
	for name, sum := range vhosts {
		t.vhosts.Put(name, sum[:colPublish], t.replaying, nil)
	}
	t.vhosts.EndRound()
	t.applied, t.scanned, t.count = applied, began, count
	t.replaying = t.replaying && applied < t.replayed
	return nil
}

// note records one queue's present counts.
func (t *queueTracker) note(info *queue.Info) queueRow {
	var before queueRow
	row := rowOf(info)
	if !t.queues.Put(info.ID, row[:], t.replaying, before[:]) {
		return row
	}
	delete(t.arrivals, info.ID)
	if t.replica.Leading() && !t.replaying {
		t.led.add(&before, &row)
	}
	return row
}

// oldestAge is the age of a queue's oldest message in milliseconds, given its last noted row.
func (t *queueTracker) oldestAge(id wire.ID, row []int64, now time.Time) (int64, error) {
	if row[colReady]+row[colUnacked] == 0 {
		return 0, nil
	}
	arrival, known := t.arrivals[id]
	if !known {
		if err := t.replica.ViewMessages(func(machine *queue.Machine) (err error) {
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

// readShards brings the trackers of this node's replicas up to date and reads them,
// all at once so that a stalled shard holds up no other. A shard that fails or is
// too slow is absent from the result, which the caller must make known.
func readShards[T any](ctx context.Context, ts *queueTrackers, ids []shard.ID, read func(*queueTracker) (T, error)) map[shard.ID]T {
	ctx, cancel := context.WithTimeout(ctx, countingTimeout)
	defer cancel()
	type reading struct {
		id    shard.ID
		value T
		err   error
	}
	readings := make(chan reading, len(ids))
	for _, id := range ids {
		go func() {
			r := reading{id: id}
			r.err = ts.withTracker(ctx, id, func(t *queueTracker) (err error) {
				if err = t.refresh(); err == nil {
					r.value, err = read(t)
				}
				return err
			})
			readings <- r
		}()
	}
	values := map[shard.ID]T{}
	for range ids {
		select {
		case r := <-readings:
			if r.err == nil {
				values[r.id] = r.value
			}
		case <-ctx.Done():
			return values
		}
	}
	return values
}
