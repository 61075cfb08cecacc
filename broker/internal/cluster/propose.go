package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
)

const (
	// proposeTimeout bounds how long a change waits for a majority.
	proposeTimeout = 10 * time.Second
	// timePerMiB is added for a large change, which every node needs time to apply.
	timePerMiB = 5 * time.Second
	// largeEntry is the size from which an entry must not stay the log's last. An idle
	// Raft leader reads that one again and again, for its term.
	largeEntry = 32 << 10
	// retryDelay separates attempts when nothing says that the next will fare better.
	retryDelay = 50 * time.Millisecond
)

// ErrUnavailable means that this node cannot reach a majority of the cluster.
// A change that failed with it may still take effect.
var ErrUnavailable = errors.New("this node cannot reach a majority of the cluster")

// Propose applies a batch of commands to the topology, at most once however
// often the leader changes. When it returns a result, every node that serves
// clients has the change in its State. A refusal is in Result.Err.
func (c *Cluster) Propose(ctx context.Context, commands ...topology.Command) (topology.Result, error) {
	if c.freshness.cutOff.Load() {
		return topology.Result{}, ErrUnavailable
	}
	if result, done, err := c.delegate.try(ctx, commands); done {
		return result, err
	}
	return c.propose(ctx, commands...)
}

// propose takes a batch through the log.
func (c *Cluster) propose(caller context.Context, commands ...topology.Command) (topology.Result, error) {
	batch := topology.Encode(commands...)
	ctx, cancel := context.WithTimeout(caller, proposeTimeout+timePerMiB*time.Duration(len(batch)>>20))
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	for {
		result, err := c.commit(ctx, batch)
		if err == nil && result.AwaitsRecall() {
			if err = c.awaitRecalled(ctx); err == nil {
				continue
			}
		}
		switch {
		case err == nil || ctx.Err() == nil:
			return result, err
		case caller.Err() != nil:
			return topology.Result{}, caller.Err()
		}
		return topology.Result{}, fmt.Errorf("%w (%v)", ErrUnavailable, err) //nolint:errorlint // The last cause is only a hint.
	}
}

// commit sends a batch to whichever node leads, until it has a result or ctx ends.
func (c *Cluster) commit(ctx context.Context, batch []byte) (topology.Result, error) {
	p := proposal{node: c.self, incarnation: c.incarnation, commands: batch}
	p.sequence, p.floor = c.pending.begin()
	defer c.pending.end(p.sequence)
	entry := p.encode()
	for {
		changed := c.raftChanged.Next()
		answer, err := c.callLeader(ctx, callPropose, entry)
		if err == nil {
			r := codec.NewReader(answer)
			if err = c.group.Load().WaitApplied(ctx, r.Uint()); err == nil {
				return topology.DecodeResult(r.Rest())
			}
		}
		if !clock.SleepOrWake(ctx, retryDelay, changed) {
			return topology.Result{}, err
		}
	}
}

// change proposes changes to the layout. A refusal is a *refusal.Error.
func (c *Cluster) change(ctx context.Context, changes ...topology.LayoutChange) error {
	var commands []topology.Command
	for _, change := range changes {
		commands = append(commands, &topology.ChangeLayout{Change: change})
	}
	result, err := c.propose(ctx, commands...)
	if err == nil && result.Err != nil {
		return result.Err
	}
	return err
}

// answerProposal runs on the leader.
func (c *Cluster) answerProposal(ctx context.Context, from string, entry []byte) ([]byte, error) {
	if from != c.name {
		// An entry that cannot be read would halt every replica.
		if _, _, err := decodeProposal(entry); err != nil {
			return nil, err
		}
	}
	group := c.group.Load()
	result, err := group.Commit(ctx, entry)
	if err != nil {
		return nil, err
	}
	outcome, _ := result.(applied)
	if outcome.result == nil {
		return nil, fmt.Errorf("a later start of node %s has taken its place", from)
	}
	group.AnnounceCommit()
	if len(entry) > largeEntry {
		_ = group.Propose(ctx, proposal{commands: topology.Encode()}.encode(), nil) // A new leader adds its own.
	}
	if err := c.awaitGrantHolders(ctx, outcome.index, from); err != nil {
		return nil, err
	}
	return append(codec.AppendUint(nil, outcome.index), outcome.result...), nil
}

// sequencer numbers this node's proposals and knows which are unanswered.
type sequencer struct {
	mu   sync.Mutex
	last uint64
	open []uint64 // Ascending.
}

func (s *sequencer) begin() (sequence, floor uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	s.open = append(s.open, s.last)
	return s.last, s.open[0]
}

func (s *sequencer) end(sequence uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := slices.BinarySearch(s.open, sequence)
	s.open = slices.Delete(s.open, i, i+1)
}
