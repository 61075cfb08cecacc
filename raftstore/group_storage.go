package raftstore

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

const fullDiskRetry = 100 * time.Millisecond

// entryStore is a segment log or a raft-boltdb log.
type entryStore interface {
	raft.LogStore
	BytesAfter(index uint64) int64
	Close() error
}

// stopwatch shows how long the operation in progress has been running.
type stopwatch struct{ started atomic.Pointer[time.Time] }

func (s *stopwatch) start() { s.started.Store(new(time.Now())) }

func (s *stopwatch) stop() { s.started.Store(nil) }

func (s *stopwatch) elapsed() time.Duration {
	if started := s.started.Load(); started != nil {
		return time.Since(*started)
	}
	return 0
}

// guardedLog stands between Raft and the disk. Raft answers a storage error with
// a panic or with endless elections, so here a full disk is waited out, and any
// other error stops the replica before Raft hears of it.
type guardedLog struct {
	entryStore
	group *Group
	last  atomic.Pointer[transport.Position] // Of the log, or else of the snapshot.
	// lastBarrier is the index of the last barrier that was stored.
	lastBarrier atomic.Uint64
	writing     stopwatch
	err         atomic.Pointer[error]
}

func (s *guardedLog) lastPosition() transport.Position { return *s.last.Load() }

// span returns the first and last index, both 0 for an empty log.
func (s *guardedLog) span() (first, last uint64) {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		s.fail(err)
	}
	return first, last
}

func (s *guardedLog) holds(p transport.Position) bool {
	var entry raft.Log
	return s.GetLog(p.Index, &entry) == nil && entry.Term == p.Term
}

func (s *guardedLog) fail(err error) {
	s.err.CompareAndSwap(nil, &err)
	s.group.fail(err)
}

func (s *guardedLog) failure() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

// persist runs a write until it succeeds or the replica stops.
func (s *guardedLog) persist(write func() error) error {
	g := s.group
	s.writing.start()
	defer s.writing.stop()
	for waited := false; g.ctx.Err() == nil; waited = true {
		err := write()
		if err == nil {
			if waited {
				g.log.Info("the disk has room again")
			}
			return nil
		}
		// A log that has failed an fsync is beyond repair, even if the cause was space.
		segments, _ := s.entryStore.(*Log)
		if !disk.IsFull(err) || g.instance.Load() == nil || segments != nil && segments.Err() != nil {
			s.fail(err)
			return err
		}
		if !waited {
			g.log.Warn("the disk is full: the replica waits for room", "error", err)
			g.checkpointer.needRoom.Store(true)
			g.checkpointer.due.Raise()
		}
		clock.Sleep(g.ctx, fullDiskRetry)
	}
	return ErrClosed
}

func (s *guardedLog) GetLog(index uint64, entry *raft.Log) error {
	if s.describe(index, entry) {
		return nil
	}
	err := s.entryStore.GetLog(index, entry)
	if err == nil || errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	s.fail(err)
	*entry = workaround.Unreadable(index)
	return nil
}

func (s *guardedLog) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *guardedLog) StoreLogs(entries []*raft.Log) error {
	g := s.group
	if in := g.instance.Load(); in != nil {
		in.net.SendAhead(entries)
	}
	for _, entry := range entries {
		if entry.Type == raft.LogCommand && len(entry.Data) == 0 {
			s.lastBarrier.Store(entry.Index)
		}
	}
	began := time.Now()
	if err := s.persist(func() error { return s.entryStore.StoreLogs(entries) }); err != nil {
		return err
	}
	last := entries[len(entries)-1]
	s.last.Store(&transport.Position{Index: last.Index, Term: last.Term})
	g.noteStored(last, began)
	return nil
}

func (s *guardedLog) DeleteRange(from, to uint64) error {
	return s.persist(func() error { return s.entryStore.DeleteRange(from, to) })
}

func (g *Group) updateBallot(change func(*boltstore.Ballot)) error {
	return g.store.persist(func() error { return g.host.votes.Update(g.config.Name, change) })
}

// stableStore gives a candidate its time afresh after each write. On a slow disk it would
// otherwise seem idle between two of them, and campaign against itself.
func (g *Group) stableStore() raft.StableStore {
	return &workaround.StableStore{
		Ballot: func() boltstore.Ballot { return g.host.votes.Get(g.config.Name) },
		Update: func(change func(*boltstore.Ballot)) error {
			return g.store.persist(func() error {
				err := g.host.votes.Update(g.config.Name, change)
				if in := g.instance.Load(); in != nil && in.State() == raft.Candidate {
					g.failover.calm(leaderSilence)
				}
				return err
			})
		},
	}
}
