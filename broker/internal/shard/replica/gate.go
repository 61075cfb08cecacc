package replica

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/raftstore"
)

// gate holds back what a local shard's entries say, in order, until the log is
// durable as far as each needs. Its goroutine syncs while later entries are applied.
type gate struct {
	replica *Replica
	log     *raftstore.Log
	spare   sync.Pool
	wake    wake.Signal
	stopped chan struct{}

	mu   sync.Mutex
	held []*heldResult
	// wanted is the last entry to be synced, and needed the last that results wait for.
	wanted, needed uint64
	durable        uint64
}

// heldResult is a copy of a Result, whose bytes the machine uses again.
type heldResult struct {
	queue.Result
	needs uint64
	data  []byte
}

func startGate(r *Replica, log *raftstore.Log) *gate {
	g := &gate{replica: r, log: log, wake: wake.NewSignal(), stopped: make(chan struct{})}
	go g.run()
	return g
}

// pass releases the result of an entry, now or later. With inline set, it syncs on
// the caller's goroutine if nothing else waits.
func (g *gate) pass(index uint64, result queue.Result, inline bool) error {
	g.mu.Lock()
	if result.NeedsSync {
		g.wanted, g.needed = index, index
	}
	first, open := len(g.held) == 0, g.needed <= g.durable
	g.mu.Unlock()
	if first && (open || inline) {
		if !open {
			if err := g.sync(index); err != nil {
				return err
			}
		}
		g.replica.release(result)
		return nil
	}
	h := g.copyOf(result)
	g.mu.Lock()
	h.needs = g.needed
	g.held = append(g.held, h)
	g.mu.Unlock()
	g.wake.Raise()
	return nil
}

func (g *gate) copyOf(result queue.Result) *heldResult {
	h, ok := g.spare.Get().(*heldResult)
	if !ok {
		h = new(heldResult)
	}
	size := 0
	for _, out := range result.Reports {
		size += len(out.Data)
	}
	h.data, h.Reports = slices.Grow(h.data[:0], size), h.Reports[:0]
	for _, out := range result.Reports {
		h.data = append(h.data, out.Data...)
		h.Reports = append(h.Reports, wire.Outgoing{Node: out.Node, Data: h.data[len(h.data)-len(out.Data):]})
	}
	h.Notices = append(h.Notices[:0], result.Notices...)
	return h
}

// syncSoon makes entries durable that nothing waits for, such as acks.
func (g *gate) syncSoon(index uint64) {
	g.mu.Lock()
	g.wanted = index
	g.mu.Unlock()
	g.wake.Raise()
}

// sync makes the log durable up to an entry that has been appended.
func (g *gate) sync(index uint64) error {
	if _, err := g.log.Sync(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.durable = max(g.durable, index)
	return nil
}

func (g *gate) run() {
	defer close(g.stopped)
	for range g.wake {
		g.releaseDurable()
		g.mu.Lock()
		wanted, durable := g.wanted, g.durable
		g.mu.Unlock()
		if wanted <= durable {
			continue
		}
		if err := g.sync(wanted); err != nil {
			g.replica.halt(err)
			return
		}
		g.releaseDurable()
	}
}

// releaseDurable leaves each result in the list while it is released, so that no
// later one overtakes it.
func (g *gate) releaseDurable() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.held) > 0 && g.held[0].needs <= g.durable {
		h := g.held[0]
		g.mu.Unlock()
		g.replica.release(h.Result)
		g.spare.Put(h)
		g.mu.Lock()
		g.held[0], g.held = nil, g.held[1:]
	}
}

func (g *gate) close() {
	close(g.wake)
	<-g.stopped
}
