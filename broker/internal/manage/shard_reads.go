package manage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	// leaderPatience outlasts an election, and leaderRetry is how often it asks meanwhile.
	leaderPatience = 10 * time.Second
	leaderRetry    = 100 * time.Millisecond
	// countingTimeout is how long totals wait for a shard. A stalled disk is when
	// the rest of a scrape or an overview is needed most.
	countingTimeout = 3 * time.Second
)

var errNotLeading = errors.New("its leader has changed")

// shardRead is a question about messages, which only a shard's leader answers: a
// follower may lack what was just confirmed.
type shardRead[Q, A any] struct {
	question[shardRequest[Q], shardAnswer[A]]
}

type shardRequest[Q any] struct {
	Shard   shard.ID `json:"shard"`
	Request Q        `json:"request"`
}

type shardAnswer[A any] struct {
	Answer A      `json:"answer"`
	Error  string `json:"error,omitempty"`
}

func newShardRead[Q, A any](name string, read func(*shard.Replica, Q) (A, error)) shardRead[Q, A] {
	return shardRead[Q, A]{question[shardRequest[Q], shardAnswer[A]]{name, func(m *Manager, _ context.Context, q shardRequest[Q]) (a shardAnswer[A]) {
		err := errNotLeading
		if r := m.cluster.Shards().Replica(q.Shard); r != nil && r.Leading() {
			a.Answer, err = read(r, q.Request)
		}
		if err != nil {
			a.Error = err.Error()
		}
		return a
	}}}
}

// leaders remembers who answered for each shard, through one goroutine's run of reads.
type leaders struct {
	manager *Manager
	known   map[topology.ShardID]string
}

func (m *Manager) newLeaders() *leaders { return &leaders{m, map[topology.ShardID]string{}} }

// read asks the leader of a queue's shard, and follows it through a failover.
func (r shardRead[Q, A]) read(ctx context.Context, l *leaders, q *topology.Queue, request Q) (A, error) {
	for deadline := time.Now().Add(leaderPatience); ; {
		answer, err := r.try(ctx, l, q.Shard, request)
		if err == nil {
			return answer, nil
		}
		delete(l.known, q.Shard)
		// No other node can take over a classic queue.
		if q.Type == topology.Classic || time.Now().After(deadline) {
			return answer, fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
		}
		if !clock.Sleep(ctx, leaderRetry) {
			return answer, ctx.Err()
		}
	}
}

func (r shardRead[Q, A]) try(ctx context.Context, l *leaders, id topology.ShardID, request Q) (none A, err error) {
	if l.known[id] == "" {
		l.known[id] = l.manager.survey(ctx).place(id).source
	}
	if l.known[id] == "" {
		return none, errors.New("no node that holds it answers")
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience/2)
	defer cancel()
	a, err := r.askNode(ctx, l.manager, l.known[id], shardRequest[Q]{shard.ID(id), request})
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	return a.Answer, err
}

// readShards brings the trackers of this node's replicas up to date and reads them,
// all at once so that a stalled shard holds up no other. A shard that fails or is
// too slow is absent from the result, which the caller must make known.
func readShards[T any](ctx context.Context, m *Manager, ids []shard.ID, read func(*queueTracker) (T, error)) map[shard.ID]T {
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
			r.err = m.withTracker(ctx, id, func(t *queueTracker) (err error) {
				if err = m.refresh(t); err == nil {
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
