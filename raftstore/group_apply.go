package raftstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/wake"
)

// loggedEntryOverhead makes many tiny entries count toward a checkpoint.
const loggedEntryOverhead = 64

var errRaftSnapshots = errors.New("snapshots do not go through the Raft library")

// applier is the raft.FSM. A command without data is a barrier, which the machine
// does not see.
type applier struct {
	group    *Group
	index    atomic.Uint64 // Moves once the machine has returned.
	applying stopwatch
	advanced wake.Broadcast

	mu           lock.Mutex // Held around every call of the machine.
	term         uint64
	members      raft.Configuration
	membersIndex uint64
	batch        []Entry
	ids          []proposalID // Of batch.
}

func (a *applier) Apply(entry *raft.Log) any { return a.ApplyBatch([]*raft.Log{entry})[0] }

func (a *applier) applyLoaded(entries []*raft.Log) {
	g := a.group
	if barrierTerm, err := a.apply(entries); err != nil {
		g.fail(err)
	} else {
		g.leadership.complete(a.batch, a.ids, barrierTerm)
		a.advanced.Raise()
	}
	clear(a.batch)
	a.batch, a.ids = a.batch[:0], a.ids[:0]
}

func (a *applier) apply(entries []*raft.Log) (barrierTerm uint64, err error) {
	g := a.group
	a.mu.Lock()
	defer a.mu.Unlock()
	if g.ctx.Err() != nil {
		return 0, ErrClosed
	}
	index, size := a.index.Load(), 0
	for _, entry := range entries {
		if entry.Index <= index {
			continue // A new instance starts again from the snapshot.
		}
		index, a.term = entry.Index, entry.Term
		size += loggedEntryOverhead + len(entry.Data)
		switch {
		case entry.Type == raft.LogConfiguration:
			a.members, a.membersIndex = raft.DecodeConfiguration(entry.Data), entry.Index
		case len(entry.Data) == 0:
			barrierTerm = entry.Term
		default:
			a.batch = append(a.batch, Entry{Index: entry.Index, Data: entry.Data})
			a.ids = append(a.ids, idOf(entry))
		}
	}
	if len(a.batch) > 0 {
		a.applying.start()
		defer a.applying.stop()
		if err := g.config.Machine.Apply(a.batch); err != nil {
			return 0, fmt.Errorf("apply entries up to %d: %w", index, err)
		}
	}
	a.index.Store(index)
	g.noteApplied(size, len(entries[len(entries)-1].Data))
	return barrierTerm, nil
}

func (a *applier) restore(meta *raft.SnapshotMeta, data io.Reader) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.group.config.Machine.Restore(data); err != nil {
		return err
	}
	a.term, a.members, a.membersIndex = meta.Term, meta.Configuration, meta.ConfigurationIndex
	a.index.Store(meta.Index)
	a.advanced.Raise()
	return nil
}

// capture returns no snapshot if nothing has been applied.
func (a *applier) capture() (Snapshot, raft.SnapshotMeta, error) {
	if machine, ok := a.group.config.Machine.(Preparer); ok {
		machine.PrepareSnapshot()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	meta := raft.SnapshotMeta{Index: a.index.Load(), Term: a.term, Configuration: a.members, ConfigurationIndex: a.membersIndex}
	if a.group.ctx.Err() != nil {
		return nil, meta, ErrClosed // The machine may have failed half-way through an entry.
	}
	if meta.Index == 0 {
		return nil, meta, nil
	}
	snapshot, err := a.group.config.Machine.Snapshot()
	return snapshot, meta, err
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) { return nil, errRaftSnapshots }

func (a *applier) Restore(io.ReadCloser) error { return errRaftSnapshots }

// Applied returns the index of the last entry that the machine has finished with.
// Every replica reaches each value that the leader's takes, or a higher one.
func (g *Group) Applied() uint64 { return g.applier.index.Load() }

// WaitApplied returns once Applied is at least index.
func (g *Group) WaitApplied(ctx context.Context, index uint64) error {
	if g.Applied() >= index {
		return nil
	}
	return g.await(ctx, &g.applier.advanced, func() bool { return g.Applied() >= index })
}

func (g *Group) await(ctx context.Context, changes *wake.Broadcast, reached func() bool) error {
	for {
		changed := changes.Next()
		if reached() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return ErrClosed
		}
	}
}
