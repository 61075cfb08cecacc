package raftstore

import (
	"context"
	"time"

	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// maxUnapplied bounds the entries that Raft holds in memory for a slow machine.
const maxUnapplied = 64

// replicaPort is a Group as its transport sees it, which keeps these methods private.
type replicaPort struct{ g *Group }

func (p replicaPort) Heard(leader string, term uint64) {
	if p.g.failover.heard(State{Leader: leader, Term: term}) {
		p.g.leadership.review.Raise()
	}
}

func (p replicaPort) CaughtUp() {
	_ = p.g.endAbstention() // A failure has stopped the replica.
}

func (p replicaPort) Opinion() transport.Opinion { return p.g.opinion() }
func (p replicaPort) Abstaining() bool           { return p.g.failover.abstaining.Load() }
func (p replicaPort) Stale() bool                { return p.g.failover.stale.Load() }
func (p replicaPort) Disk() (slow, stalled bool) { return p.g.diskHealth() }
func (p replicaPort) Changed()                   { p.g.leadership.review.Raise() }
func (p replicaPort) SnapshotIndex() uint64      { return p.g.checkpointer.index.Load() }
func (p replicaPort) Floor() uint64              { return p.g.followersFloor() }

func (p replicaPort) Compacted() uint64 {
	if first, _ := p.g.store.span(); first != 0 {
		return min(p.SnapshotIndex(), first-1)
	}
	return p.SnapshotIndex()
}

func (p replicaPort) AwaitRoom(ctx context.Context) {
	queued := p.g.instance.Load().AppliedIndex()
	if queued <= p.g.Applied()+maxUnapplied {
		return
	}
	// Entries that the machine never sees can make up the gap, so the wait has an end.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = p.g.WaitApplied(ctx, queued-maxUnapplied)
}
