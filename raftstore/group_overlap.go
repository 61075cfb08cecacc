package raftstore

import (
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
)

const (
	// Each entry costs every member much the same whatever it holds, so overlapping ones count as
	// this far apart however quick the disk is.
	leastSpacing = time.Millisecond
	mostOverlap  = 8
)

// storeTimes is what the leader's own disk has lately done.
type storeTimes struct {
	stores   clock.Quickest // Raft's loop owns it, and publishes it as quickest.
	quickest atomic.Int64
	proposal atomic.Uint64 // The number of the last one that was stored.
}

func (g *Group) noteStored(last *raft.Log, began time.Time) {
	t := &g.storeTimes
	t.stores.Observe(began, time.Now())
	t.quickest.Store(int64(t.stores.Value()))
	if number := idOf(last).number; number != 0 {
		if t.proposal.Store(number); g.config.OnStored != nil && g.instance.Load() != nil && g.Overlap() > 1 {
			g.config.OnStored()
		}
	}
}

// majorityAnswer is 0 for a replica that needs no follower.
func (g *Group) majorityAnswer() time.Duration { return g.instance.Load().net.MajorityAnswer() }

// CommitTime returns how quickly an entry has lately been stored on a majority.
func (g *Group) CommitTime() time.Duration {
	return max(g.majorityAnswer(), time.Duration(g.storeTimes.quickest.Load()))
}

// Overlap returns how many small proposals are worth having in flight: as many as the disk can
// store while a majority answers one.
func (g *Group) Overlap() int {
	spacing := max(time.Duration(g.storeTimes.quickest.Load()), leastSpacing)
	return int(min(max((g.majorityAnswer()+spacing/2)/spacing, 1), mostOverlap))
}

// WorthProposing reports whether a small proposal should be made now, or had better gather more.
// If not, a pending one's done or GroupConfig.OnStored will be called when that may have changed.
func (g *Group) WorthProposing() bool {
	l := &g.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return true
	} else if len(l.pending) >= g.Overlap() || g.storeTimes.proposal.Load() != l.proposed {
		return false
	}
	// Raft commits nothing while it waits for the disk, so an answer that is about to come goes first.
	store := time.Duration(g.storeTimes.quickest.Load())
	return time.Since(l.pending[0].made)+store/2 < g.majorityAnswer()
}
