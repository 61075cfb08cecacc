package peers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	// leaderPatience outlasts an election, and leaderRetry is how often it asks meanwhile.
	leaderPatience = 10 * time.Second
	leaderRetry    = 100 * time.Millisecond
)

var errNotLeading = errors.New("its leader has changed")

// ShardRead is a question about messages, which only a shard's leader answers: a
// follower may lack what was just confirmed.
type ShardRead[Q, A any] struct {
	question Question[shardRequest[Q], shardAnswer[A]]
}

type shardRequest[Q any] struct {
	Shard   shard.ID `json:"shard"`
	Request Q        `json:"request"`
}

type shardAnswer[A any] struct {
	Answer A      `json:"answer"`
	Error  string `json:"error,omitempty"`
}

// NewShardRead defines a read, and how a leader on this node answers it.
func NewShardRead[Q, A any](p *Peers, name string, read func(*replica.Replica, Q) (A, error)) ShardRead[Q, A] {
	return ShardRead[Q, A]{NewQuestion(p, name, func(_ context.Context, q shardRequest[Q]) (a shardAnswer[A]) {
		err := errNotLeading
		if r := p.cluster.Replicas().Get(q.Shard); r != nil && r.Leading() {
			a.Answer, err = read(r, q.Request)
		}
		if err != nil {
			a.Error = err.Error()
		}
		return a
	})}
}

// Leaders remembers who answered for each shard, through one goroutine's run of reads.
type Leaders map[topology.ShardID]string

// Read asks the leader of a queue's shard, and follows it through a failover.
func (r ShardRead[Q, A]) Read(ctx context.Context, l Leaders, q *topology.Queue, request Q) (A, error) {
	for deadline := time.Now().Add(leaderPatience); ; {
		answer, err := r.try(ctx, l, q.Shard, request)
		if err == nil {
			return answer, nil
		}
		delete(l, q.Shard)
		// No other node can take over a classic queue.
		if q.Type == topology.Classic || time.Now().After(deadline) {
			return answer, fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
		}
		if !clock.Sleep(ctx, leaderRetry) {
			return answer, ctx.Err()
		}
	}
}

func (r ShardRead[Q, A]) try(ctx context.Context, l Leaders, id topology.ShardID, request Q) (none A, err error) {
	if l[id] == "" {
		l[id] = r.question.peers.Survey(ctx).Place(id).Source
	}
	if l[id] == "" {
		return none, errors.New("no node that holds it answers")
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience/2)
	defer cancel()
	a, err := r.question.askNode(ctx, l[id], shardRequest[Q]{shard.ID(id), request})
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	return a.Answer, err
}
