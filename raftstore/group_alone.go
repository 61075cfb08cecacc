package raftstore

import (
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// StandAlone has the next Open make this replica its group's only member, which commits the whole
// of its log. If the group had others, lastEntry, unless it is nil, is added to that log first.
// It is safe to repeat after a crash. The caller must keep the other members away for good.
func (h *Host) StandAlone(group string, lastEntry []byte) { h.standingAlone.Store(group, lastEntry) }

// standAloneIfAsked leaves a blank replica to be founded in the usual way.
func (g *Group) standAloneIfAsked() error {
	lastEntry, asked := g.host.standingAlone.LoadAndDelete(g.config.Name)
	last := g.store.lastPosition()
	if !asked || last.Index == 0 {
		return nil
	}
	lone, err := g.onlyMemberIs(g.self)
	if err != nil {
		return err
	}
	// The entries get a term of their own, which no leader of this replica has used.
	term := max(g.host.votes.Get(g.config.Name).Term, last.Term) + 1
	if err := g.updateBallot(func(b *boltstore.Ballot) { *b = boltstore.Ballot{Term: term} }); err != nil || lone {
		return err
	}
	if data := lastEntry.([]byte); data != nil {
		last.Index++
		if err := g.store.StoreLog(&raft.Log{Index: last.Index, Term: term, Type: raft.LogCommand, Data: data}); err != nil {
			return err
		}
	}
	return g.storeConfiguration(transport.Position{Index: last.Index + 1, Term: term}, []string{g.self})
}
