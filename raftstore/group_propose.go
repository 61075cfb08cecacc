package raftstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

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
	id   proposalID
	made time.Time
	done func(result any, err error)
}

// proposalID is unique, since a term has one leader. The number is the entry's Extensions, which
// followers are not sent. It is 0 for an entry without them.
type proposalID struct{ term, number uint64 }

func idOf(entry *raft.Log) proposalID {
	number, _ := binary.Uvarint(entry.Extensions)
	return proposalID{entry.Term, number}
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
	in, term, err := g.readyLocked()
	if err == nil {
		l.proposed++
		l.pending = append(l.pending, proposal{proposalID{term, l.proposed}, time.Now(), done})
	}
	l.mu.Unlock()
	if err != nil {
		<-l.slots
		return err
	}
	in.ApplyLog(raft.Log{Data: data, Extensions: binary.AppendUvarint(nil, l.proposed)}, 0)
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

// complete answers the proposals among entries that have been applied, which have the given ids.
func (l *leadership) complete(entries []Entry, ids []proposalID, barrierTerm uint64) {
	for i, id := range ids {
		l.mu.Lock()
		var p proposal
		pending := len(l.pending) > 0 && l.pending[0].id == id
		if pending {
			p = l.pending[0]
			l.pending = slices.Delete(l.pending, 0, 1)
		}
		l.mu.Unlock()
		if pending {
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
