package raftstore

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	checkpointRetry = time.Second
	// trimInterval is how soon log that was held back goes once it is not needed.
	trimInterval = 2 * time.Second
	// catchUpFactor multiplies RetainBytes for a follower that is answering.
	catchUpFactor = 16
	// A snapshot's entry stays in the log, where Raft reads it every ten seconds and at
	// each start. raft-boltdb is slow to read one above largeBoltEntry, so a checkpoint
	// waits for the next.
	largeBoltEntry = 1 << 20
)

type checkpointer struct {
	due        wake.Signal
	index      atomic.Uint64 // Of the newest snapshot.
	size       atomic.Int64  // Of the newest snapshot.
	applied    atomic.Int64  // Bytes of log since then.
	afterLarge atomic.Bool   // The last entry was a large one, and the first such in a row.
	needRoom   atomic.Bool   // The disk is full, so nothing is held back for followers.
	damaged    atomic.Bool   // The newest snapshot cannot be read, and the machine is to replace it.
}

func (g *Group) noteApplied(bytes, lastBytes int) {
	g.checkpointer.afterLarge.Store(g.config.Bolt && lastBytes > largeBoltEntry && !g.checkpointer.afterLarge.Load())
	if g.checkpointer.applied.Add(int64(bytes)); g.checkpointIsDue() {
		g.checkpointer.due.Raise()
	}
}

// checkpointIsDue lets the log outgrow the snapshot, or a large state would be
// written over and over.
func (g *Group) checkpointIsDue() bool {
	c := &g.checkpointer
	return c.applied.Load() >= max(g.config.CheckpointBytes, c.size.Load()) && !c.afterLarge.Load() || c.needRoom.Load() || c.damaged.Load()
}

func (g *Group) takeCheckpoints() {
	ticker := time.NewTicker(trimInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-g.checkpointer.due:
		case <-ticker.C:
		case <-g.ctx.Done():
			return
		}
		g.maintenance.Lock()
		var err error
		if g.checkpointIsDue() {
			err = g.checkpoint()
		} else {
			g.trimLog()
		}
		g.maintenance.Unlock()
		if err != nil && g.ctx.Err() == nil && !failing {
			g.log.Warn("a checkpoint has failed and will be tried again", "error", err)
		}
		if failing = err != nil; failing {
			clock.Sleep(g.ctx, checkpointRetry)
		}
	}
}

// Checkpoint saves a snapshot of the machine, and drops the log before it as far
// as no follower needs it. The machine must not call it.
func (g *Group) Checkpoint() error {
	g.maintenance.Lock()
	defer g.maintenance.Unlock()
	return g.checkpoint()
}

func (g *Group) checkpoint() error {
	c := &g.checkpointer
	if c.needRoom.Load() {
		g.trimLog() // The snapshot needs room too.
	}
	applied := c.applied.Load()
	snapshot, meta, err := g.applier.capture()
	if err == nil && snapshot != nil {
		err = g.saveSnapshot(meta, snapshot)
		snapshot.Done(err == nil)
	}
	if err != nil {
		return fmt.Errorf("checkpoint of group %s: %w", g.config.Name, err)
	}
	c.applied.Add(-applied)
	g.trimLog()
	c.needRoom.Store(false)
	return nil
}

func (g *Group) saveSnapshot(meta raft.SnapshotMeta, snapshot Snapshot) error {
	if err := g.snapshots.save(meta, snapshot.Save); err != nil {
		return err
	}
	g.checkpointer.index.Store(meta.Index)
	g.checkpointer.size.Store(g.snapshots.files.Current().StateBytes)
	g.checkpointer.damaged.Store(false)
	return nil
}

// trimLog drops entries before the snapshot's and the floor's. Those two stay, as
// Raft needs their terms to send what follows.
func (g *Group) trimLog() {
	// After an install that came to nothing, Raft is behind the machine. It reads
	// those entries again, and panics if one is gone.
	keepFrom := min(g.checkpointer.index.Load(), g.instance.Load().AppliedIndex())
	if !g.checkpointer.needRoom.Load() {
		if g.instance.Load().State() == raft.Leader {
			keepFrom = min(keepFrom, g.followersFloor())
		} else if floor := g.port.LeaderFloor(); g.store.BytesAfter(floor) <= catchUpFactor*g.config.RetainBytes {
			keepFrom = min(keepFrom, floor) // This replica may lead next.
		}
	}
	if first, _ := g.store.span(); first != 0 && first < keepFrom && g.ctx.Err() == nil {
		if err := g.store.entryStore.DeleteRange(first, keepFrom-1); err != nil && !disk.IsFull(err) {
			g.store.fail(err)
		}
	}
}

// followersFloor returns the index after which the leader keeps its log for others.
func (g *Group) followersFloor() uint64 {
	in := g.instance.Load()
	first, _ := g.store.span()
	floor := in.LastIndex()
	for _, member := range in.net.Members() {
		if string(member.ID) == g.self {
			continue
		}
		p := in.net.Progress(string(member.ID))
		has, budget := max(p.Match, p.Installing), g.config.RetainBytes
		// One that is being sent a snapshot is silent while it restores that, or restarts.
		catchingUp := p.Alive() || p.Installing != 0
		if catchingUp {
			budget *= catchUpFactor
		}
		// An absent follower whose place is known to be gone needs a snapshot anyway.
		beyondHelp := has != 0 && has+1 < first && !catchingUp || p.Refused
		if !beyondHelp && g.store.BytesAfter(has) <= budget {
			floor = min(floor, has)
		}
	}
	return floor
}
