package shard

import (
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// Stride is how many paced commands a link sends before it waits for the shard to apply them.
const Stride = 2048

// pacer holds back the commands that one client brings by the thousand, as when its channel
// closes. All of a node's clients share the link, and the others would wait behind every one.
//
// Invariant: the commands on one queue, but for publishes, keep their order. Once one of them
// waits here, so do all later ones.
type pacer struct {
	waiting  []*stride
	latest   map[wire.ID]*stride // The last in waiting that concerns each queue.
	inFlight []sentStride
}

type stride struct {
	wire.Batch
	commands int
	queues   []wire.ID
}

type sentStride struct {
	sequence uint64 // Of the batch that carries it.
	commands int
}

// Pace sends the next commands on a queue a Stride at a time, behind those that are paced already.
// It lasts until they have all left.
func (l *Link) Pace(id wire.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch.pacer.strideFor(id)
}

func (p *pacer) strideFor(id wire.ID) *stride {
	if n := len(p.waiting); n == 0 || p.waiting[n-1].commands >= Stride || p.waiting[n-1].Len() >= batchBytes {
		p.waiting = append(p.waiting, new(stride))
	}
	s := p.waiting[len(p.waiting)-1]
	if p.latest == nil {
		p.latest = map[wire.ID]*stride{}
	}
	if p.latest[id] != s {
		p.latest[id], s.queues = s, append(s.queues, id)
	}
	return s
}

// commandsOn returns the batch to add one command on a queue to. A command that names no queue
// may be about any, so it goes behind all that is paced.
func (e *epoch) commandsOn(id wire.ID) *wire.Batch {
	open, p := e.commands(), &e.pacer
	if len(p.waiting) == 0 || id != 0 && p.latest[id] == nil {
		return open
	}
	s := p.strideFor(id)
	s.commands++
	s.Level = open.Level
	return &s.Batch
}

// release moves to the open batch as many strides as may be in flight.
func (p *pacer) release(bs *batches) {
	if len(p.waiting) == 0 {
		return
	}
	p.inFlight = slices.DeleteFunc(p.inFlight, func(s sentStride) bool { return s.sequence <= bs.applied })
	load := 0
	for _, s := range p.inFlight {
		load += s.commands
	}
	for ; len(p.waiting) > 0 && load < Stride; p.waiting[0], p.waiting = nil, p.waiting[1:] {
		s := p.waiting[0]
		for _, id := range s.queues {
			if p.latest[id] == s {
				delete(p.latest, id)
			}
		}
		if s.commands > 0 {
			bs.open.Append(&s.Batch)
			load += s.commands
			p.inFlight = append(p.inFlight, sentStride{bs.applied + uint64(len(bs.pending)) + 1, s.commands})
		}
	}
	if len(p.waiting) == 0 {
		p.latest = nil // A map never shrinks.
	}
}
