package raftstore

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

// applyBytes is about how much data of large commands the applier loads at a time.
const applyBytes = 2 << 20

// UseBudget makes the group's recent entries, and those on their way to followers, keep to a pool.
func (g *Group) UseBudget(pool *budget.Pool) {
	if log := g.Log(); log != nil {
		log.entries.UseBudget(pool)
	}
	g.pool.Store(pool)
}

// describe fills in a large command without its data, and reports whether the entry is one.
func (s *guardedLog) describe(index uint64, entry *raft.Log) bool {
	log, ok := s.entryStore.(*Log)
	if !ok {
		return false
	}
	e, large := log.entries.Describe(index)
	if large = large && raft.LogType(e.Kind) == raft.LogCommand; large {
		*entry = workaround.WithoutData(index, e.Term)
	}
	return large
}

// load returns the first entries, at least one, with their data. It stops at one that has to be
// loaded once it has loaded limit bytes. The error is raft.ErrLogNotFound if the log has changed.
func (s *guardedLog) load(entries []*raft.Log, limit int) ([]*raft.Log, error) {
	var whole []*raft.Log // Nil while no entry has had to be loaded.
	loaded := 0
	for i, entry := range entries {
		if !workaround.LacksData(entry) {
			if whole != nil {
				whole = append(whole, entry)
			}
			continue
		}
		if loaded >= limit {
			break
		}
		full := new(raft.Log)
		if err := s.entryStore.GetLog(entry.Index, full); err != nil {
			return nil, fmt.Errorf("load entry %d: %w", entry.Index, err)
		} else if full.Term != entry.Term {
			return nil, fmt.Errorf("load entry %d: %w", entry.Index, raft.ErrLogNotFound)
		}
		if whole == nil {
			whole = append(whole, entries[:i]...)
		}
		whole, loaded = append(whole, full), loaded+len(full.Data)
	}
	if whole == nil {
		return entries, nil
	}
	return whole, nil
}

// ApplyBatch implements raft.BatchingFSM.
func (a *applier) ApplyBatch(entries []*raft.Log) []any {
	g := a.group
	for rest := entries; len(rest) > 0 && g.ctx.Err() == nil; {
		if rest[0].Index <= a.index.Load() {
			rest = rest[1:] // A new instance starts again from the snapshot, and the log may be cut since.
			continue
		}
		whole, err := g.store.load(rest, applyBytes)
		if err != nil {
			g.store.fail(err)
			break
		}
		a.applyLoaded(whole)
		rest = rest[len(whole):]
	}
	return make([]any, len(entries))
}

// Load implements transport.Loader. Damage is left for Raft's next read of the entry to report.
func (p replicaPort) Load(entries []*raft.Log, limit int) ([]*raft.Log, error) {
	return p.g.store.load(entries, limit)
}

// Pool implements transport.Loader.
func (p replicaPort) Pool() *budget.Pool { return p.g.pool.Load() }
