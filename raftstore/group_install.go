package raftstore

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// installer runs one install at a time. A newer one ends its predecessor.
type installer struct {
	turn    lock.Mutex
	abandon atomic.Pointer[context.CancelFunc]
}

// install brings a follower up to the leader's snapshot. The term does not matter:
// a snapshot holds only what is committed.
func (g *Group) install(leader string, s transport.Snapshot) error {
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	if abandon := g.installer.abandon.Swap(&cancel); abandon != nil {
		(*abandon)()
	}
	g.installer.turn.Lock()
	defer g.installer.turn.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if g.covers(s.Last) {
		return g.ctx.Err()
	}
	g.log.Info("catching up from the leader's snapshot", "leader", leader, "index", s.Last.Index, "applied", g.Applied())
	if bulk, ok := g.config.Machine.(BulkMachine); ok {
		ask := func(request []byte) ([]byte, error) { return g.port.Ask(ctx, leader, request) }
		if err := bulk.Fetch(ctx, bytes.NewReader(s.Data), ask); err != nil {
			return err
		}
	}
	return g.replaceInstance(s)
}

func (g *Group) covers(last transport.Position) bool {
	return g.checkpointer.index.Load() >= last.Index || g.store.holds(last)
}

// replaceInstance swaps the replica's state while Raft is stopped. An instance that
// installs a snapshot itself remembers its stale tail, and asks for snapshots for ever.
func (g *Group) replaceInstance(s transport.Snapshot) error {
	g.maintenance.Lock()
	defer g.maintenance.Unlock()
	if g.ctx.Err() != nil {
		return ErrClosed
	}
	g.instance.Load().stop()
	g.leadership.review.Raise()

	var saveErr, fatal error
	if !g.covers(s.Last) {
		meta := raft.SnapshotMeta{Index: s.Last.Index, Term: s.Last.Term, Configuration: s.Configuration, ConfigurationIndex: s.ConfigurationIndex}
		saveErr = g.saveSnapshot(meta, func(w io.Writer) error {
			_, err := w.Write(s.Data)
			return err
		})
		if saveErr == nil {
			g.checkpointer.applied.Store(0)
			if fatal = g.restoreNewest(); fatal == nil {
				fatal = g.updateBallot(func(b *boltstore.Ballot) { b.Term = max(b.Term, s.Last.Term) })
			}
		}
	}
	if fatal == nil {
		fatal = g.startInstance()
	}
	if fatal != nil {
		g.fail(fatal)
		return fatal
	}
	return saveErr
}
