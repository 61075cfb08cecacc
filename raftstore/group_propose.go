package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

const (
	// With room for a barrier, this many fit into Raft's queue without blocking.
	maxPendingProposals = transport.MaxBatchEntries - 1
	maxProposalBytes    = peer.MaxMessage - 64<<10
)

// proposal is completed by the applier or by a change of leadership. Raft's
// futures are not used, since they can hang for ever after a shutdown.
type proposal struct {
	data *byte // The leader applies the very slice that was proposed.
	done func(result any, err error)
}

// Propose appends data to the log, in the order of the calls. It waits only while
// 63 proposals are pending, and ctx limits just that wait. The data must not be
// empty, and must never change afterwards.
//
// Unless Propose fails, done is called once if it is not nil: with the entry's
// Result after it was applied here, or with ErrLeadershipLost or ErrClosed. It must not block.
func (g *Group) Propose(ctx context.Context, data []byte, done func(result any, err error)) error {
	if len(data) == 0 {
		return errors.New("a proposal must not be empty")
	}
	if len(data) > maxProposalBytes {
		return fmt.Errorf("a proposal of %d bytes is over the limit of %d", len(data), maxProposalBytes)
	}
	l := &g.leadership
	if err := g.takeTurn(ctx, l.slots); err != nil {
		return err
	}
	l.order.Lock()
	defer l.order.Unlock()
	l.mu.Lock()
	in, _, err := g.readyLocked()
	if err == nil {
		l.pending = append(l.pending, proposal{&data[0], done})
	}
	l.mu.Unlock()
	if err != nil {
		<-l.slots
		return err
	}
	in.Apply(data, 0)
	return nil
}

// Commit proposes data and waits for its Result. If ctx ends first, the outcome is unknown.
func (g *Group) Commit(ctx context.Context, data []byte) (any, error) {
	type outcome struct {
		result any
		err    error
	}
	done := make(chan outcome, 1)
	if err := g.Propose(ctx, data, func(result any, err error) { done <- outcome{result, err} }); err != nil {
		return nil, err
	}
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// AnnounceCommit makes followers apply what is committed now, and not when the
// next entry or heartbeat reaches them. It never blocks.
func (g *Group) AnnounceCommit() {
	if in := g.instance.Load(); in != nil {
		in.net.AnnounceCommit()
	}
}

// complete answers the proposals among entries that have been applied.
func (l *leadership) complete(entries []Entry, barrierTerm uint64) {
	for i := range entries {
		l.mu.Lock()
		var p proposal
		if len(l.pending) > 0 && l.pending[0].data == &entries[i].Data[0] {
			p = l.pending[0]
			l.pending = slices.Delete(l.pending, 0, 1)
		}
		l.mu.Unlock()
		if p.data != nil {
			l.finish(p, entries[i].Result, nil)
		}
	}
	if barrierTerm != 0 {
		l.mu.Lock()
		l.barrierTerm = barrierTerm
		l.mu.Unlock()
		l.review.Raise()
	}
}

func (l *leadership) finish(p proposal, result any, err error) {
	<-l.slots
	if p.done != nil {
		p.done(result, err)
	}
}
